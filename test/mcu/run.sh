#!/usr/bin/env bash
# run.sh BUILD [CASES]: builds firmware for Cortex-M4, runs it under QEMU, and holds it to budgets.
# BUILD holds the host's programs, and the library for the board under mcu/.
set -euo pipefail
build=$(cd "$1" && pwd) models=${2:-none}/models tiny=${2:-none}/tiny here=test/mcu status=0
out=$build/mcu

link() {
  arm-none-eabi-gcc -std=gnu99 $MCU_FLAGS -Wall -Werror -ffunction-sections -fdata-sections -I. -I$here \
    -Iextras/ops -Iextras/session --specs=nano.specs -nostartfiles -T $here/link.ld \
    -Wl,--gc-sections,--no-warn-rwx-segments $here/board.c "$@" "$out/libonnxc.a" -lm
}
flash_of() { arm-none-eabi-size "$1" | awk 'NR == 2 { print $1 + $2 }'; }

# as_c FILE DATA SIZE: a file's bytes as they are.
as_c() {
  echo "#include <stddef.h>"
  echo "const unsigned char $2[] = {$(od -An -v -tu1 "$1" | sed 's/[0-9]\+/&,/g')};"
  echo "const size_t $3 = sizeof $2;"
}

# firmware TITLE MODEL FLASH RAM STACK ARGUMENTS...: a budget of - is none.
firmware() {
  local title=$1 model=$2 budgets=("$3" "$4" "$5") elf=$out/firmware.elf said data
  shift 5
  link "$@" -o "$elf"
  if arm-none-eabi-nm "$elf" | grep -E ' _?(malloc|free|v?[sf]?n?i?printf|fopen|fwrite)(_r)?$'; then status=1; fi
  said=$(timeout 120 qemu-system-arm -M mps2-an386 -nographic -monitor none -serial none \
    -semihosting-config enable=on,target=native -kernel "$elf" 2>&1) || { echo "$title: $said"; exit 1; }
  data=$(arm-none-eabi-nm -S -t d "$elf" | awk '$4 ~ /^(model_data|test_data)/ { sum += $2 } END { print sum + 0 }')
  local used=($(($(flash_of "$elf") - empty - data)) $(awk '$1 == "ram" || $1 == "stack" { print $2 }' <<< "$said"))
  printf '%-32s %-14s' "$title" "$model"
  for i in 0 1 2; do
    printf ' %7s /%6s' "${used[i]}" "${budgets[i]}"
    if [ "${budgets[i]}" != - ] && [ "${used[i]}" -ge "${budgets[i]}" ]; then printf ' OVER'; status=1; fi
  done
  echo
}

# make_case PROGRAM: a case folder from the program's model and input, with the host's outputs.
make_case() {
  mkdir -p "$out/$1/test_data_set_0"
  (cd "$out/$1" && "$build/$1" &&
    "$build/onnxc" run model.onnx --data test_data_set_0 --format pb --output-dir test_data_set_0 > /dev/null)
}

# run FOLDER FLASH RAM TOLERANCE: that is a share of the largest float, or the steps of an int8.
run() {
  "$build/onnxc" embed "$1/model.onnx" > "$out/model.c"
  { as_c "$1/test_data_set_0/input_0.pb" test_data_input test_size_input
    as_c "$1/test_data_set_0/output_0.pb" test_data_output test_size_output; } > "$out/data.c"
  local bytes
  bytes=$("$build/onnxc" info --json "$1/model.onnx" | sed -n 's/.*"embedded_bytes": \([0-9]*\).*/\1/p')
  firmware Run "$(basename "$1")" "$2" "$3" - -DSESSION_BYTES="$bytes" -DTOLERANCE="$4" $here/run.c "$out/model.c" "$out/data.c"
}

link $here/empty.c -o "$out/empty.elf"
empty=$(flash_of "$out/empty.elf")
printf '%-32s %-14s %15s %15s %15s\n' 'Bytes used / budget' Model Flash RAM Stack

small=$models/mnist-cntk
if [ ! -d "$small" ]; then
  small=$out/network
  make_case network
fi
as_c "$small/model.onnx" model_data model_size > "$out/model.c"
firmware 'Decode and encode, no messages' "$(basename "$small")" 8744 8192 1536 -DONNX_NO_MESSAGES $here/codec.c "$out/model.c" wire.c
firmware 'Decode and encode' "$(basename "$small")" - 8192 1536 $here/codec.c "$out/model.c"

(cd "$out" && ../examples/gemm > /dev/null)
as_c "$out/gemm_optimized.onnx" test_data_output test_size_output > "$out/data.c"
firmware 'Build, optimize and encode' gemm 24576 8192 - $here/gemm.c "$out/data.c"

run "$small" 65536 65536 1e-3F
[ ! -d "$models/micro-kws-qdq" ] || run "$models/micro-kws-qdq" - - 3e-2F

make_case quantized_network
compiled=("$out/quantized_network")
if [ -d "$tiny" ]; then
  run "$tiny/mlperf-kws" - 80000 48
  run "$tiny/mlperf-resnet8" - 160000 48
  run "$tiny/mlperf-vww" - 200000 48
  run "$tiny/mlperf-ad" - 48000 8
  compiled+=("$tiny"/mlperf-{kws,resnet8,vww,ad})
fi
echo
ONNXC_BUILD=$build $here/compiled.sh --budgets "${compiled[@]}" || status=1
exit $status
