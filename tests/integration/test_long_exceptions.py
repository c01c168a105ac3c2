"""An exception's message is whole, within `output_bytes`."""

from contextlib import closing

import pytest

from harness.sessions import Session

RAISES = {
    "python": "raise ValueError('START' + '{unit}' * {times} + 'END')",
    "javascript": "throw new Error('START' + '{unit}'.repeat({times}) + 'END')",
    "typescript": "throw new Error('START' + '{unit}'.repeat({times} as number) + 'END')",
}
PATIENT = {"timeout_ms": 120_000}


@pytest.mark.parametrize("language", RAISES)
def test_it_is_whole_in_jobs_cases_and_turns(sandq, language):
    code = RAISES[language].format(unit="é", times=100_000)
    with closing(Session(sandq.client()).open(language)) as session:
        results = [
            sandq.run(language, code),
            sandq.run(language, code, cases=[{}]),
            session.run(code),
        ]
    for result in results:
        assert result["exception"]["message"] == "START" + "é" * 100_000 + "END"


def test_it_is_whole_under_the_restricted_policy(sandq):
    result = sandq.run(
        "python", RAISES["python"].format(unit="x", times=100_000), policy="restricted"
    )
    assert result["exception"]["message"] == "START" + "x" * 100_000 + "END"


def test_past_the_limit_it_keeps_both_ends(sandq):
    code = RAISES["python"].format(unit="é", times=5000)
    message = sandq.run("python", code, limits={"output_bytes": 1000})["exception"]["message"]
    assert message.startswith("STARTé") and message.endswith("éEND") and "bytes cut" in message
    assert "\ufffd" not in message and len(message.encode()) <= 1000


@pytest.mark.slow
@pytest.mark.parametrize("language", ["python", "javascript"])
def test_it_is_whole_up_to_the_ceiling(sandq, language):
    code = RAISES[language].format(unit="x", times=8_000_000)
    result = sandq.run(language, code, limits=PATIENT | {"output_bytes": 8 << 20})
    assert len(result["exception"]["message"]) == 8_000_008


@pytest.mark.slow
@pytest.mark.parametrize("language", ["python", "javascript"])
def test_one_that_no_result_could_hold_is_cut_and_not_lost(sandq, language):
    code = RAISES[language].format(unit=r"\x01", times=4_000_000)
    result = sandq.run(language, code, limits=PATIENT | {"output_bytes": 8 << 20})
    message = result["exception"]["message"]
    assert message.startswith("START\x01") and message.endswith("\x01...")
    assert result["stderr"]
