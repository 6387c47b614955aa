# `make fuzz` runs each libFuzzer target of test/fuzz for SECONDS, under ASan and UBSan, from the
# models of the unit tests; `make fuzz-session` runs one. It needs clang. The corpus grows in
# $(B)/fuzz/corpus, and an input that fails is left in $(B)/fuzz: give it to the target to repeat it.
SECONDS ?= 10
SEED ?= 1
FUZZERS = codec model session npy
FUZZ_FLAGS = -O1 -gline-tables-only -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all
NPY = extras/cli/npy.c extras/cli/text.c

.PHONY: fuzz fuzzers
fuzz: $(addprefix fuzz-,$(FUZZERS))

fuzzers:
	$(MAKE) B=$(B)/fuzz CC=clang CFLAGS='$(FUZZ_FLAGS)' $(FUZZERS:%=$(B)/fuzz/%-fuzzer)

$(B)/model-fuzzer $(B)/session-fuzzer: $(call objects,test/fuzz/mutate.c)
$(B)/npy-fuzzer: $(call objects,$(NPY))
$(B)/%-fuzzer: $(B)/obj/test/fuzz/%.o $(B)/libonnxc.a
	$(CC) $(CFLAGS) -fsanitize=fuzzer $(filter %.o,$^) $(B)/libonnxc.a $(LDLIBS) -o $@

$(B)/seeds/made: $(call objects,test/fuzz/seeds.c $(NPY) $(TESTS)) $(B)/libonnxc.a | $(B)/onnxc
	rm -rf $(@D) && mkdir -p $(@D)/models $(@D)/arrays $(@D)/scratch
	$(CC) $(CFLAGS) $(LDFLAGS) -Wl,--wrap=parse_model $^ $(LDLIBS) -o $(@D)/unit-tests
	cd $(@D)/scratch && ONNXC=../../onnxc ../unit-tests
	touch $@

fuzz-%: fuzzers $(B)/seeds/made
	@mkdir -p $(B)/fuzz/corpus/$*
	$(B)/fuzz/$*-fuzzer -seed=$(SEED) -max_total_time=$(SECONDS) -max_len=8192 -timeout=30 \
	  -verbosity=0 -print_funcs=0 -print_final_stats=1 -artifact_prefix=$(B)/fuzz/$*- \
	  $(B)/fuzz/corpus/$* $(B)/seeds/$(if $(filter npy,$*),arrays,models)
