# The benchmark's two clocks. scripts/bench reads this after the Makefile.

.PHONY: bench-tools
bench-tools: $(BUILD)/sandq $(BUILD)/timer $(BUILD)/spawner

$(BUILD)/timer: $(BUILD)/obj/tests/bench/timer.o $(BUILD)/libsandq.a
	@$(LINK) -o $@ $^ $(LIBS)

# Static, so that it runs in any image.
$(BUILD)/spawner: $(addprefix $(BUILD)/guest-obj/,tests/bench/spawner.o common/clock.o)
	@$(CC) -static -s -Wl,--gc-sections -o $@ $^
