BUILD ?= build
CFLAGS ?= -O2 -g
LIBRARIES := librabbitmq libcurl libcjson libpq libconfig libcrypto libarchive libmicrohttpd \
	yaml-0.1 zlib

WARNINGS := -Wall -Wextra -Wshadow -Wconversion -Wformat=2 $(if $(WERROR),-Werror)
SOURCE_FLAGS := -std=gnu11 -D_GNU_SOURCE -I. -Iworker
# As system headers, so that their warnings are not ours.
LIBRARY_FLAGS = $(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(LIBRARIES)))
HARDENING := -fstack-protector-strong -fstack-clash-protection -U_FORTIFY_SOURCE \
	$(if $(SANITIZE),,-D_FORTIFY_SOURCE=2)
SANITIZERS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)
COMPILE = $(CC) $(SOURCE_FLAGS) $(WARNINGS) $(HARDENING) $(CFLAGS) -MMD -MP
LINK = $(CC) $(CFLAGS) $(SANITIZERS) -pthread -Wl,-z,relro,-z,now,--as-needed $(LDFLAGS)
# wslay has no file for pkg-config on Debian.
LIBS = $(shell pkg-config --libs $(LIBRARIES)) -lwslay -lm

SOURCES := $(wildcard common/*.c worker/*/*.c worker/gateway/api/*.c worker/gateway/api/*/*.c)
OBJECTS := $(SOURCES:%.c=$(BUILD)/obj/%.o) $(BUILD)/obj/embedded.o
INIT_SOURCES := $(wildcard worker/guest/*.c worker/guest/init/*.c) \
	$(addprefix common/,base.c buf.c clock.c error.c glob.c)
INIT_OBJECTS := $(INIT_SOURCES:%.c=$(BUILD)/guest-obj/%.o)
LINT_OBJECTS := $(patsubst %.c,$(BUILD)/lint/%.o,worker/main.c $(SOURCES))
INIT_LINT_OBJECTS := $(INIT_SOURCES:%.c=$(BUILD)/lint/%.o)
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))
FUZZ_TARGETS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/fuzz/fuzz_*.c))

GUEST_FILES := $(sort $(shell find worker/guest -name '*.py' -o -name '*.js' -o -name '*.sh') \
	worker/guest/etc/hosts worker/guest/jvm/options $(wildcard worker/guest/lisp/*.lisp))
# Files that a sandbox has under several names, as NAME=PATH.
GUEST_COPIES := $(foreach name,pip pip3 npm npx,guest/bin/$(name)=worker/guest/bash/package_command.sh) \
	$(foreach minor,10 11 12 13 14 15 16,\
		guest/python/user/lib/python3.$(minor)/site-packages/sandq.pth=worker/guest/python/sandq.pth)
UI_FILES := $(sort $(wildcard worker/ui/*.* worker/ui/*/*.*))
TABLES := $(sort $(wildcard sql/*.sql config/*.cfg config/languages/*.cfg docs/*.json))
# What `sandq images` unpacks and runs.
IMAGE_BUILDER := scripts/images $(addprefix scripts/lib/,apt-install combined_images.sh common.sh \
	conda_lock.sh image_list.sh images.sh packages.sh progress.sh) \
	$(shell find config/images -name __pycache__ -prune -o ! -type d -print)

.PHONY: all install uninstall deb sanitized unit-tests lint-objects print-cflags clean
.PHONY: test test-all test-unit test-languages test-recipes demo bench lint check-packages soak fuzz
.SECONDARY:
.DELETE_ON_ERROR:

all: $(BUILD)/sandq

$(BUILD)/sandq: $(BUILD)/obj/worker/main.o $(OBJECTS)
	@echo "link $@"
	@$(LINK) -o $@ $^ $(LIBS)

$(BUILD)/libsandq.a: $(OBJECTS)
	@rm -f $@
	@$(AR) rcs $@ $^

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	@echo "cc $<"
	@$(COMPILE) $(LIBRARY_FLAGS) $(SANITIZERS) -c -o $@ $<

# init is static, so that it runs in any image; that rules out the sanitizers.
$(BUILD)/init: $(INIT_OBJECTS)
	@$(CC) -static -s -Wl,--gc-sections -o $@ $^

$(BUILD)/guest-obj/%.o: %.c
	@mkdir -p $(@D)
	@echo "cc $< (guest)"
	@$(COMPILE) -ffunction-sections -c -o $@ $<

# Python loads this beside any libc, so it names no library, and uses none of glibc's hardening.
$(BUILD)/python-launcher.so: $(wildcard worker/guest/python/*.[ch]) worker/guest/layout.h \
		worker/guest/stdout_buffer.h
	@mkdir -p $(@D)
	@$(CC) $(SOURCE_FLAGS) $(WARNINGS) -O2 -U_FORTIFY_SOURCE -fno-stack-protector -fPIC -shared -s \
		-nostdlib -o $@ $(filter %.c,$^) -lgcc

$(BUILD)/images.tar: $(IMAGE_BUILDER)
	@mkdir -p $(@D)
	@tar -cf $@ --mtime=@0 --owner=0 --group=0 --numeric-owner --mode=a=rX,u+w $(sort $^)

$(BUILD)/embedded.c: scripts/embed $(BUILD)/init $(BUILD)/python-launcher.so $(BUILD)/images.tar \
		$(GUEST_FILES) worker/guest/python/sandq.pth $(UI_FILES) $(TABLES)
	@scripts/embed guest/init=$(BUILD)/init images.tar=$(BUILD)/images.tar \
		guest/python/launcher.so=$(BUILD)/python-launcher.so $(GUEST_COPIES) \
		$(foreach f,$(GUEST_FILES) $(UI_FILES) $(TABLES),$(f:worker/%=%)=$f) >$@

$(BUILD)/obj/embedded.o: $(BUILD)/embedded.c
	@mkdir -p $(@D)
	@$(COMPILE) -c -o $@ $<

$(BUILD)/tests/unit/%: $(BUILD)/obj/tests/unit/%.o $(BUILD)/libsandq.a
	@mkdir -p $(@D)
	@$(LINK) -o $@ $^ $(LIBS) -lcmocka

# scripts/install reads PREFIX, DESTDIR and SYSCONFDIR, which make passes on from its command line.
install: $(BUILD)/sandq
	@scripts/install $<

uninstall:
	@scripts/install --remove

deb: $(BUILD)/sandq
	@scripts/deb $< $(BUILD)

# Without libFuzzer, a target gets a main that replays its seeds.
$(BUILD)/tests/fuzz/%: $(BUILD)/obj/tests/fuzz/%.o $(BUILD)/obj/tests/fuzz/support.o \
		$(if $(findstring fuzzer,$(SANITIZE)),,$(BUILD)/obj/tests/fuzz/replay.o) $(BUILD)/libsandq.a
	@mkdir -p $(@D)
	@$(LINK) -o $@ $^ $(LIBS)

unit-tests: $(UNIT_TESTS) $(FUZZ_TARGETS)

# For scripts/lint. Not optimised, since a function that was inlined would look unused.
$(BUILD)/lint/%.o: %.c
	@mkdir -p $(@D)
	@$(CC) $(SOURCE_FLAGS) $(LIBRARY_FLAGS) -O0 -ffunction-sections -fdata-sections -MMD -MP -c -o $@ $<

lint-objects: $(LINT_OBJECTS) $(INIT_LINT_OBJECTS)
	@echo $(LINT_OBJECTS) >$(BUILD)/lint/sandq.objects
	@echo $(INIT_LINT_OBJECTS) >$(BUILD)/lint/init.objects

sanitized:
	@$(MAKE) --no-print-directory BUILD=$(BUILD)/sanitized SANITIZE=address,undefined \
		CFLAGS='-O1 -g' all unit-tests

test test-unit test-languages test-recipes demo bench lint check-packages soak fuzz:
	@scripts/$@

test-all:
	@scripts/test --slow

print-cflags:
	@echo $(SOURCE_FLAGS) $(LIBRARY_FLAGS)

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/obj $(BUILD)/guest-obj $(BUILD)/lint -name '*.d' 2>/dev/null)
