# shellcheck shell=bash
# Runs the tests that need no service, from build/sanitized. They print only what fails, and are
# counted by tally.sh. The caller provides the folder SCRATCH.

UNIT_TEST_SECONDS=300
export UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1

# By source, so that a binary that is missing fails and one that is left over is not run.
run_unit_tests() {
    local source binary status failed_before output=$SCRATCH/cmocka.log
    for source in tests/unit/test_*.c; do
        binary=build/sanitized/${source%.c} status=0 failed_before=$FAILED
        CMOCKA_MESSAGE_OUTPUT=stdout timeout -k 10 "$UNIT_TEST_SECONDS" "$binary" &>"$output" ||
            status=$?
        tally_cmocka "$source" "$status" "$output"
        ((FAILED == failed_before)) || show_failure "$source" "$output"
    done
}

replay_fuzz_seeds() {
    local source name status output=$SCRATCH/seeds.log
    for source in tests/fuzz/fuzz_*.c; do
        name=$(basename "$source" .c) status=0
        timeout -k 10 "$UNIT_TEST_SECONDS" "build/sanitized/${source%.c}" \
            "tests/fuzz/seeds/${name#fuzz_}"/* &>"$output" || status=$?
        tally "seeds of $source" "$status" $((status == 0)) 0
        ((status == 0)) || show_failure "$source" "$output"
    done
}

show_failure() {
    say "Failed: $1"
    cat "$2"
}
