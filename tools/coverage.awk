# Sums gcov's report over its files, and fails below 95% of lines or 90% of branches.
/^File/ { file = $2 }
/^Lines executed/ && file { split($2, part, /[:%]/); lines += $4; run += $4 * part[2] / 100; shown = part[2] }
/^Taken at least once/ && file {
  split($4, part, /[:%]/); branches += $6; taken += $6 * part[2] / 100
  printf "%-12s %5.1f%% of lines, %5.1f%% of branches\n", file, shown, part[2]; file = ""
}
END {
  printf "%-12s %5.1f%% of lines, %5.1f%% of branches\n", "the core", 100 * run / lines, 100 * taken / branches
  exit run < 0.95 * lines || taken < 0.9 * branches
}
