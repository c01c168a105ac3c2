# Turns the output of one --help into man's macros.

function escape(text) {
    gsub(/\\/, "\\e", text)
    gsub(/-/, "\\-", text)
    gsub(/'/, "\\(aq", text)
    gsub(/`/, "\\(ga", text)
    return "\\&" text
}

function start_verbatim() {
    if (!verbatim)
        print ".nf"
    verbatim = 1
}

function end_verbatim() {
    if (verbatim)
        print ".fi"
    verbatim = 0
}

# The term is what match() has just found, and the rest of the line describes it.
function item(    term, rest) {
    term = substr($0, 1, RLENGTH)
    rest = substr($0, RLENGTH + 1)
    gsub(/^ +| +$/, "", term)
    sub(/^ +/, "", rest)
    print ".TP\n\\fB" escape(term) "\\fR\n" escape(rest)
}

/^Usage: / { part = "Usage:" }
/^$/ { end_verbatim(); part = ""; new_paragraph = 1; next }
/^[A-Z][a-z]+:$/ { part = $0; new_paragraph = 0; print ".SS " substr(part, 1, length(part) - 1); next }
new_paragraph { print ".PP"; new_paragraph = 0 }

part == "Usage:" { start_verbatim(); print "\\fB" escape(substr($0, 8)) "\\fR"; next }
part == "Commands:" && match($0, /^  [a-z-]+/) { item(); next }
part == "Flags:" && match($0, /^ +(-., )?--[a-z-]+ [^ ]*/) { item(); next }
/^ / { start_verbatim(); print escape(substr($0, 3)); next }
{ end_verbatim(); print escape($0) }

END { end_verbatim() }
