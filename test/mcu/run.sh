#!/usr/bin/env bash
# run.sh BUILD [CASES]: builds firmware for Cortex-M4, runs it under QEMU, and holds it to budgets.
set -euo pipefail
build=$1 models=${2:-none}/models out=$1/mcu here=test/mcu status=0
mkdir -p "$out"

compile() {
  arm-none-eabi-gcc -std=gnu99 -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16 -Os -Wall -Werror \
    -ffunction-sections -fdata-sections -DONNX_NO_STDIO -DONNX_NO_MALLOC -I. -I$here "$@"
}
link() { compile --specs=nano.specs -nostartfiles -T $here/link.ld -Wl,--gc-sections,--no-warn-rwx-segments $here/board.c "$@" -lm; }
flash_of() { arm-none-eabi-size "$1" | awk 'NR == 2 { print $1 + $2 }'; }

# firmware TITLE MODEL FLASH RAM STACK ARGUMENTS...: a budget of - is none.
firmware() {
  local title=$1 model=$2 budgets=("$3" "$4" "$5") elf=$out/firmware.elf
  shift 5
  link "$@" -o "$elf"
  if arm-none-eabi-nm "$elf" | grep -E ' _?(malloc|free|.*printf|fopen|fwrite)(_r)?$'; then status=1; fi
  local said data
  said=$(timeout 120 qemu-system-arm -M mps2-an386 -nographic -monitor none -serial none \
    -semihosting-config enable=on,target=native -kernel "$elf" 2>&1) || { echo "$title: $said"; exit 1; }
  data=$(arm-none-eabi-nm -S -t d "$elf" | awk '$4 ~ /^(model_data|test_data)/ { sum += $2 } END { print sum + 0 }')
  local used=($(($(flash_of "$elf") - empty - data)) $(awk '$1 == "ram" || $1 == "stack" { print $2 }' <<< "$said"))
  printf '%-34s %-16s' "$title" "$model"
  for i in 0 1 2; do
    printf ' %7s /%6s' "${used[i]}" "${budgets[i]}"
    if [ "${budgets[i]}" != - ] && [ "${used[i]}" -ge "${budgets[i]}" ]; then printf ' OVER'; status=1; fi
  done
  echo
}

link $here/empty.c -o "$out/empty.elf"
empty=$(flash_of "$out/empty.elf")
printf '%-34s %-16s %15s %15s %15s\n' 'Bytes used / budget' Model Flash RAM Stack

(cd "$out" && ../examples/gemm > /dev/null)
name=mnist-cntk model=$models/mnist-cntk/model.onnx
[ -f "$model" ] || name=gemm model=$out/gemm.onnx
{ echo "#include <stddef.h>"; echo "const unsigned char model_data[] = {$(od -An -v -tu1 "$model" | sed 's/[0-9]\+/&,/g')};"
  echo "const size_t model_size = sizeof model_data;"; } > "$out/model.c"
firmware 'Decode and encode, no messages' $name 8744 8192 1536 -DONNX_NO_MESSAGES $here/codec.c "$out/model.c" wire.c
firmware 'Decode and encode' $name - 8192 1536 $here/codec.c "$out/model.c" wire.c
exit $status
