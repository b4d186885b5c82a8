# Builds src/format, src/engine and both ends of a lease without a server, entirely under OUT:
#
#   make -C fuzz OUT=/some/dir roundtrip    $(OUT)/roundtrip, with any C compiler
#   make -C fuzz OUT=/some/dir instructions $(OUT)/instructions, for scripts/check-arm
#   make -C fuzz OUT=/some/dir fuzzers      $(OUT)/fuzz_NAME for each targets/NAME.c

ifndef OUT
$(error set OUT to the directory to build in)
endif

PG_CONFIG ?= pg_config
PG_INCLUDE := $(shell $(PG_CONFIG) --includedir-server)
LIBPQ_INCLUDE := $(shell $(PG_CONFIG) --includedir)
# Debian keeps the static libraries in the first, a source build in the second.
PG_LIBDIRS := $(shell $(PG_CONFIG) --pkglibdir --libdir)
CLANG ?= clang
CFLAGS ?= -O1 -g

COMPILE = -std=gnu11 -Wall -Wextra -Wno-unused-parameter -Wdeclaration-after-statement -Werror \
	-Wno-ignored-attributes -fno-strict-aliasing -ffp-contract=off -D_GNU_SOURCE -MMD -MP \
	-I. -I../src -I$(OUT) -isystem $(PG_INCLUDE) -isystem $(LIBPQ_INCLUDE) $(CPPFLAGS)
LIBS = $(LDFLAGS) $(PG_LIBDIRS:%=-L%) -lpgcommon -lpgport -lprotobuf-c -llz4 -lzstd -lm
SANITIZE = -O2 -g -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all
COVERAGE = -fsanitize=fuzzer-no-link

PROTO_SOURCES = $(OUT)/proto/segment.pb-c.c $(OUT)/proto/scan.pb-c.c $(OUT)/proto/archive.pb-c.c $(OUT)/proto/link.pb-c.c
FORMAT = $(filter-out format/file.c format/damage.c,$(patsubst ../src/%,%,$(wildcard ../src/format/*.c)))
ENGINE = $(patsubst ../src/%,%,$(wildcard ../src/engine/*.c))
COMMON = $(FORMAT) proto/segment.pb-c.c shim/memory.c shim/errors.c samples.c stored.c
ROUNDTRIP_OBJS = $(patsubst %.c,$(OUT)/plain/%.o,$(COMMON) roundtrip.c)
FUZZ_OBJS = $(patsubst %.c,$(OUT)/checked/%.o,$(COMMON) $(ENGINE) proto/scan.pb-c.c \
	shim/calendar.c shim/executor.c specs.c driver.c)
LINK = $(patsubst ../src/%,%,$(filter-out %/admission.c %/archive_replica.c %/commit.c %/dump.c %/functions.c \
	%/gather.c %/paths.c %/replay.c %/transition.c,$(wildcard ../src/cloud/*.c))) \
	collab/lease.c collab/report.c collab/queue.c link/message.c store/segment_set.c \
	format/file.c format/damage.c server/subtransaction.c
LINK_OBJS = $(patsubst %.c,$(OUT)/checked/%.o,$(LINK) proto/archive.pb-c.c proto/link.pb-c.c \
	shim/files.c shim/lists.c shim/shared.c shim/transactions.c leases.c)
FUZZERS = $(patsubst targets/%.c,$(OUT)/fuzz_%,$(wildcard targets/*.c))

vpath %.c ../src $(OUT)

.PHONY: roundtrip instructions fuzzers
.SECONDARY:
roundtrip: $(OUT)/roundtrip
instructions: $(OUT)/instructions
fuzzers: $(FUZZERS)

$(OUT)/roundtrip: $(ROUNDTRIP_OBJS)
	$(CC) $(CFLAGS) -o $@ $^ $(LIBS)

$(OUT)/instructions: $(filter $(OUT)/plain/format/kernels_%,$(ROUNDTRIP_OBJS)) $(OUT)/plain/instructions.o
	$(CC) $(CFLAGS) -o $@ $^ $(LIBS)

$(OUT)/fuzz_request $(OUT)/fuzz_reply: $(LINK_OBJS)
$(OUT)/fuzz_%: $(OUT)/checked/targets/%.o $(FUZZ_OBJS)
	$(CLANG) $(SANITIZE) -fsanitize=fuzzer -o $@ $^ $(LIBS)

$(OUT)/plain/%.o: %.c | $(PROTO_SOURCES) $(OUT)/xlocale.h
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(COMPILE) -c -o $@ $<

$(OUT)/checked/%.o: %.c | $(PROTO_SOURCES) $(OUT)/xlocale.h
	@mkdir -p $(@D)
	$(CLANG) $(SANITIZE) $(COVERAGE) $(COMPILE) -c -o $@ $<

# Tracing these loops would take most of the time, and teach the fuzzer nothing.
$(OUT)/checked/format/kernels_%.o: COVERAGE =
$(OUT)/checked/shim/%.o: COVERAGE =
$(OUT)/checked/format/integer_encode.o $(OUT)/checked/driver.o: COVERAGE =

# A PostgreSQL that was built with an older C library, such as conda's, includes this.
$(OUT)/xlocale.h:
	@mkdir -p $(OUT)
	echo '#include <locale.h>' >$@

$(OUT)/proto/%.pb-c.c: ../proto/%.proto
	@mkdir -p $(OUT)
	protoc-c -I.. --c_out=$(OUT) $<

-include $(wildcard $(OUT)/*/*.d $(OUT)/*/*/*.d)
