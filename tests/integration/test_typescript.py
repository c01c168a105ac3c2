"""What a TypeScript program can import: JSON, and the job's files by a tsconfig.json."""

from contextlib import closing

import pytest

from harness.sessions import Session, ok, refusal

FILES = {
    "tsconfig.json": """{
        // As `tsc --init` leaves it.
        "extends": "./config/base", /* "baseUrl": "nowhere", */
        "compilerOptions": {"strict": true,},
    }""",
    "config/base.json": """{"compilerOptions": {"baseUrl": "../src", "paths": {
        "@/*": ["absent/*", "*"], "@/deep/*": ["lib/*"], "lodash": ["lib/port.ts"]
    }}}""",
    "src/conf.json": '{"port": 81, "odd-key": 1, "default": 0}',
    "src/list.json": "[81]",
    "src/lib/port.ts": "import conf from '@/conf.json';\nexport const port: number = conf.port;",
    "src/lib/index.ts": "export * from './port.js';",
}
PROGRAMS = [
    "import conf from './src/conf.json'; console.log(conf.port)",
    "import conf from './src/conf.json' with { type: 'json' }; console.log(conf.port)",
    "import { port } from './src/conf.json'; console.log(port)",
    "import * as conf from './src/conf.json'; console.log(conf.port)",
    "import list from './src/list.json'; console.log(list[0])",
    "import { port } from '@/lib/port'; console.log(port)",
    "import { port } from '@/deep/port.js'; console.log(port)",
    "import { port } from 'lodash'; console.log(port)",
    "import { port } from 'lib'; console.log(port)",
    "console.log(require('@/lib').port)",
    "import('@/lib').then(({ port }) => console.log(port))",
    "console.log((await import('./src/conf.json')).default.port)",
]


def as_files(contents):
    return [{"path": path, "content": content} for path, content in contents.items()]


def assert_printed_the_port(result):
    assert (ok(result)["stdout"], result["stderr"]) == ("81\n", ""), result
    assert (result.get("findings", []), result.get("dependencies")) == ([], None)


@pytest.mark.parametrize("code", PROGRAMS)
def test_a_program_imports(sandq, code):
    assert_printed_the_port(sandq.run("typescript", code, files=as_files(FILES)))


def test_a_sessions_turns_import_the_same(sandq):
    with closing(Session(sandq.client()).open("typescript", files=as_files(FILES))) as session:
        for code in PROGRAMS:
            assert_printed_the_port(session.run(code))


def test_paths_need_no_base_url_and_a_config_may_extend_itself(sandq):
    config = '{"extends": "./tsconfig.json", "compilerOptions": {"paths": {"~/*": ["./src/*"]}}}'
    files = as_files({"tsconfig.json": config, "src/a.ts": "export const port = 81"})
    code = "import { port } from '~/a'; console.log(port)"

    assert ok(sandq.run("typescript", code, files=files))["stdout"] == "81\n"


def test_broken_json_is_an_error_that_names_the_file(sandq):
    code = "import conf from './conf.json'; console.log(conf)"

    result = sandq.run("typescript", code, files=as_files({"conf.json": "{"}))

    assert result["status"] == "error"
    assert "/sandbox/conf.json" in result["stderr"]


def test_the_policy_follows_an_alias_to_a_file_of_any_name(sandq):
    config = '{"compilerOptions": {"paths": {"tool": ["./notes.txt"]}}}'
    files = as_files({"tsconfig.json": config, "notes.txt": "eval('1')"})

    result = sandq.run("typescript", "require('tool')", files=files, policy="enforce")

    assert refusal(result) == ("rejected", "policy_violation")
