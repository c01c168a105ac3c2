# shellcheck shell=bash
# Counts passes and failures across the kinds of test.

PASSED=0
FAILED=0
FAILURES=()

# tally NAME EXIT_STATUS PASSED FAILED
# A run that ended badly, or ran nothing, is a failure even if no single test admits to one.
tally() {
    local name=$1 status=$2 passed=$3 failed=$4
    if ((failed == 0 && (status != 0 || passed == 0))); then failed=1; fi
    PASSED=$((PASSED + passed))
    FAILED=$((FAILED + failed))
    if ((failed > 0)); then FAILURES+=("$name"); fi
}

# tally_command NAME COMMAND...: one check.
tally_command() {
    if "${@:2}"; then tally "$1" 0 1 0; else tally "$1" 1 0 1; fi
}

# tally_cmocka NAME EXIT_STATUS OUTPUT_FILE
tally_cmocka() {
    local started passed
    started=$(grep -acF '[ RUN      ]' "$3" || true)
    passed=$(grep -acF '[       OK ]' "$3" || true)
    tally "$1" "$2" "$passed" $((started - passed))
}

# tally_junit NAME EXIT_STATUS REPORT_FILE
tally_junit() {
    local counts
    counts=$(/usr/bin/python3 "$ROOT/scripts/lib/count_junit.py" "$3") || counts='0 1'
    tally "$1" "$2" "${counts% *}" "${counts#* }"
}

# Fails if anything did.
print_tally() {
    if ((FAILED > 0)); then printf 'FAILED: %s\n' "${FAILURES[@]}"; fi
    echo "$PASSED passed, $FAILED failed"
    ((FAILED == 0))
}
