# `make` and `make test` need a C compiler and nothing else. Installing is in
# tools/package.mk, and what needs more in tools/develop.mk.
# B names the folder for all output, so that builds can stand side by side.
B ?= build
CFLAGS ?= -O2
WARNINGS = -Wall -Wextra -pedantic -Wshadow
LDLIBS = -lm
COMPILE = $(CC) -std=c99 $(WARNINGS) $(INCLUDES) $(CPPFLAGS) $(CFLAGS) -ffunction-sections -fdata-sections -MMD
ABI = 0

CORE = onnx.c wire.c passes.c
EXTRAS = $(filter-out extras/cli/%,$(wildcard extras/*/*.c))
CLI = $(wildcard extras/cli/*.c)
TESTS = $(wildcard test/*.c)
HEADERS = onnx.h $(wildcard extras/*/onnx_*.h)
INCLUDES = $(addprefix -I,$(sort $(dir $(HEADERS))))
EXAMPLES = $(patsubst %.c,$(B)/%,$(wildcard examples/*.c))
objects = $(patsubst %.c,$(B)/obj/%.o,$(1))

.PHONY: all shared test demo examples clean
.SECONDARY:
all: $(B)/onnxc $(B)/libonnxc.a

$(B)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

$(B)/libonnxc.a: $(call objects,$(CORE) $(EXTRAS))
	rm -f $@
	$(AR) rcs $@ $^

$(B)/obj/pic/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -fPIC -c $< -o $@

# It exports only what the public headers name.
$(B)/libonnxc.so: $(call objects,$(addprefix pic/,$(CORE) $(EXTRAS)))
	{ echo '{ global:'; cat $(HEADERS) | $(CC) $(INCLUDES) -E -P - | grep -o 'onnx_[A-Za-z0-9_]*(' | tr '(' ';'; \
	  echo 'local: *; };'; } > $(B)/exports
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-soname,libonnxc.so.$(ABI),--version-script,$(B)/exports $^ $(LDLIBS) -o $@

shared: $(B)/libonnxc.so

$(B)/onnxc: $(call objects,$(CLI)) $(B)/libonnxc.a
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LDLIBS) -pthread -o $@

$(B)/examples/%: $(B)/obj/examples/%.o $(B)/libonnxc.a
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LDLIBS) -o $@

$(B)/unit-tests: $(call objects,$(TESTS)) $(B)/libonnxc.a
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LDLIBS) -o $@

$(B)/obj/test/test.o: INCLUDES += -I$(B)
$(B)/obj/test/test.o: $(B)/tests.inc
$(B)/tests.inc: $(TESTS)
	@mkdir -p $(@D)
	@sed -n 's/^TEST(\([a-z0-9_]*\)).*/EACH(\1)/p' $^ > $@

examples: $(EXAMPLES)

# ONLY=word runs the tests with that word in their names; EMULATOR runs another machine's programs.
test: $(B)/unit-tests $(B)/onnxc
	@rm -rf $(B)/scratch && mkdir -p $(B)/scratch
	@cd $(B)/scratch && ONNXC='$(EMULATOR) ../onnxc' $(EMULATOR) ../unit-tests $(ONLY)

demo: $(B)/examples/gemm $(B)/onnxc
	@cd $(B) && examples/gemm && printf '\n$$ onnxc optimize gemm.onnx gemm_optimized.onnx\n' && \
	  ./onnxc optimize gemm.onnx gemm_optimized.onnx

clean:
	rm -rf $(B)

-include $(wildcard $(B)/obj/*.d $(B)/obj/*/*.d $(B)/obj/*/*/*.d $(B)/obj/*/*/*/*.d)
-include tools/package.mk tools/develop.mk
