#!/bin/sh
# single-header.sh HEADER... -- SOURCE...: prints them as one header. A guarded local include is
# expanded once, and the macros that the sources define are undefined again at the end.
exec awk '
function emit(path,    line, name, folder, optional) {
  name = path
  sub(/.*\//, "", name)
  if (name in done) return
  folder = substr(path, 1, length(path) - length(name))
  optional = folder ~ /files\/$/
  print "\n/* ======== " name " ======== */"
  if (optional) print "#ifndef ONNX_NO_STDIO"
  while ((getline line < path) > 0) {
    if (line ~ /^#ifndef ONNXC_[A-Z_]*_H$/) done[name] = 1
    if (line ~ /^#include "/) {
      split(line, quoted, "\"")
      emit(folder quoted[2])
      continue
    }
    if (in_sources && line ~ /^#define /) {
      split(line, words, /[ (]/)
      if (words[2] !~ /^(_|ONNX)/ && !(words[2] in defined)) macros[defined[words[2]] = ++count] = words[2]
    }
    print line
  }
  close(path)
  if (optional) print "#endif"
}
BEGIN {
  print "/* onnxc as one header. In one file, define ONNX_IMPLEMENTATION before including it. */"
  for (i = 1; i < ARGC; i++) {
    if (ARGV[i] != "--") { emit(ARGV[i]); continue }
    in_sources = 1
    print "\n#if defined ONNX_IMPLEMENTATION && !defined ONNXC_IMPLEMENTED\n#define ONNXC_IMPLEMENTED"
    print "#if defined __cplusplus && defined __GNUC__ /* C mixes enumerators and integers freely */"
    print "#pragma GCC diagnostic push\n#pragma GCC diagnostic ignored \"-Wextra\"\n#endif"
  }
  for (i = 1; i <= count; i++) print "#undef " macros[i]
  print "#if defined __cplusplus && defined __GNUC__\n#pragma GCC diagnostic pop\n#endif\n#endif"
}' "$@"
