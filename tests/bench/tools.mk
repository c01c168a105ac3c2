# The benchmark's own programs. scripts/bench reads this after the Makefile.

.PHONY: bench-tools
bench-tools: $(addprefix $(BUILD)/,sandq timer delay_proxy spawner)

$(BUILD)/timer $(BUILD)/delay_proxy: $(BUILD)/%: $(BUILD)/obj/tests/bench/%.o $(BUILD)/libsandq.a
	@$(LINK) -o $@ $^ $(LIBS)

# Static, so that it runs in any image.
$(BUILD)/spawner: $(addprefix $(BUILD)/guest-obj/,tests/bench/spawner.o common/clock.o)
	@$(CC) -static -s -Wl,--gc-sections -o $@ $^
