EXTENSION = ced_fdw
MODULE_big = ced_fdw
DATA = $(wildcard sql/ced_fdw--*.sql)
DATA_built = build/ced_fdw--0.1--0.2.sql build/ced_fdw--0.2--0.3.sql
PGFILEDESC = "ced_fdw - time series on an edge gateway and its cloud"

PROTOS = $(wildcard proto/*.proto)
PROTO_SOURCES = $(PROTOS:%.proto=build/%.pb-c.c)
SOURCES = $(sort $(wildcard src/*.c src/*/*.c))
OBJS = $(SOURCES:.c=.o) $(PROTO_SOURCES:.c=.o)

PG_CPPFLAGS = -Isrc -Ibuild -I$(libpq_srcdir)
# Fused multiply-add would make float results depend on the processor.
PG_CFLAGS = -ffp-contract=off -MMD -MP
# Calls within the library are direct, and may be inlined.
PG_CFLAGS += -fno-semantic-interposition
SHLIB_LINK_INTERNAL = $(libpq)
SHLIB_LINK = -Wl,-Bsymbolic-functions -lprotobuf-c -llz4 -lzstd -lanl -lm
EXTRA_CLEAN = build $(SOURCES:.c=.d)

PG_CONFIG ?= pg_config

# These goals install what they need and build their own copy, so they must
# work where PGXS is still missing.
SCRIPT_GOALS = demo shell test sanitize coverage lint fuzz bench bench-paper dist deb

ifneq ($(filter-out $(SCRIPT_GOALS),$(or $(MAKECMDGOALS),all)),)
# JIT has nothing to inline from a foreign data wrapper.
override with_llvm = no
PGXS := $(shell $(PG_CONFIG) --pgxs)
ifeq ($(wildcard $(PGXS)),)
$(error PostgreSQL's server headers are missing: install the packages that README.md lists, or set PG_CONFIG)
endif
include $(PGXS)

# A PostgreSQL built elsewhere, such as conda's, may name a compiler that is not
# here.  Use ours, without the warning and the header that only theirs may know.
ifeq ($(shell command -v $(firstword $(CC))),)
CC = cc
override CFLAGS := $(filter-out -Wmissing-variable-declarations,$(CFLAGS))
$(OBJS): | build/xlocale.h
endif

build/ced_fdw--0.1--0.2.sql: $(sort $(wildcard sql/0.2/*.sql))
build/ced_fdw--0.2--0.3.sql: $(sort $(wildcard sql/0.3/*.sql))
$(DATA_built):
	@mkdir -p build
	cat $^ >$@

build/xlocale.h:
	@mkdir -p build
	echo '#include <locale.h>' >$@

build/proto/%.pb-c.c build/proto/%.pb-c.h: proto/%.proto
	@mkdir -p build
	protoc-c --c_out=build $<

$(OBJS): | $(PROTO_SOURCES)

# COPT comes last, so that it can ask for less.
src/format/%.o src/engine/%.o src/exec/%.o src/upper/%.o: CFLAGS += -O3 $(COPT)

-include $(OBJS:.o=.d)
endif

.PHONY: $(SCRIPT_GOALS)
$(SCRIPT_GOALS):
	@PG_CONFIG='$(PG_CONFIG)' scripts/$@
