# Adds Berth's entries to a registries.yaml and keeps every other line, comments too. Each entry is
# one line, in the settings file named after its section. It takes only block-style YAML: for
# anything else it prints why, and fails, since a damaged file would keep the node from starting.

function refuse(why) {
  print why
  refused = 1
  exit 1
}

function unquoted(text) {
  gsub(/["']/, "", text)
  return text
}

BEGIN {
  for (i = split("configs mirrors", names, " "); i > 0; i--) {
    getline entry[names[i]] <(ENVIRON["BERTH_SETTINGS"] "/" names[i])
    key[names[i]] = unquoted(substr(entry[names[i]], 1, index(entry[names[i]], "\": ")))
  }
}

{
  if (NR == 1) sub(/^\357\273\277/, "")
  lines[NR] = line = $0
  sub(/\r$/, "", line)
  sub(/(^|[ \t]+)#.*$/, "", line)
  sub(/[ \t]+$/, "", line)
  if (line == "" || (line == "---" && section == "")) next

  if (line ~ /^["']?[A-Za-z_][A-Za-z0-9_-]*["']? *:( |$)/) {
    section = unquoted(line)
    sub(/ *:.*/, "", section)
    if (!(section in entry)) next
    if (section in start) refuse("has " section " twice")
    start[section] = NR
    sub(/^[^:]*: */, "", line)
    if (line ~ /^(\{ *\}|null|~)$/) lines[NR] = section ":"
    else if (line != "") refuse("has " section " on one line: write it as block-style YAML")
  } else if (line !~ /^ / || section == "") {
    refuse("is not one document of block-style YAML, at line " NR)
  } else if (section in entry) {
    match(line, /^ +/)
    if (!(section in indent)) {
      if (line ~ /^ +([{[&!?]|- )/) refuse("is not block-style YAML, at line " NR)
      indent[section] = substr(line, 1, RLENGTH)
    }
    if (index(unquoted(line) " ", indent[section] key[section] ": ") == 1)
      refuse("has an entry for " key[section] " that is not Berth's: remove it")
  }
}

function add(name) {
  print (name in indent ? indent[name] : "  ") entry[name] ENVIRON["MARK"]
}

END {
  if (refused) exit 1
  for (i = 1; i <= NR; i++) {
    print lines[i]
    for (name in start) if (start[name] == i) add(name)
  }
  for (i = 2; i > 0; i--) {
    if (names[i] in start) continue
    print names[i] ":"
    add(names[i])
  }
}
