# From a model file to firmware that runs under QEMU. Run `make` in the project's root first.
ROOT = ../..
ONNXC ?= $(ROOT)/build/onnxc
OUT ?= $(ROOT)/build/firmware
# The start-up code and the linker script. Put those of your own board here.
BOARD = $(ROOT)/test/mcu
CPU = -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16

.PHONY: run
run: $(OUT)/firmware.elf
	qemu-system-arm -M mps2-an386 -nographic -monitor none -serial none \
	  -semihosting-config enable=on,target=native -kernel $<

# Your own model comes from your training tools.
$(OUT)/stripes.onnx: make_model.c
	mkdir -p $(OUT)
	cc -I$(ROOT) $< $(ROOT)/onnx.c $(ROOT)/wire.c -o $(OUT)/make_model
	cd $(OUT) && ./make_model

$(OUT)/stripes.c: $(OUT)/stripes.onnx $(ONNXC)
	$(ONNXC) compile $< $(OUT) --name stripes

$(OUT)/firmware.elf: main.c $(OUT)/stripes.c $(BOARD)/board.c
	arm-none-eabi-gcc $(CPU) -O2 -Wall -I$(OUT) -I$(BOARD) --specs=nano.specs -nostartfiles \
	  -T $(BOARD)/link.ld -Wl,--gc-sections,--no-warn-rwx-segments $^ -lm -o $@
