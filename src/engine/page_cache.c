/*
 * page_cache.c
 *		A direct-mapped table of the pages that were read last.
 */
#include "postgres.h"

#include "engine/page_cache.h"

#define SLOTS 256

/* Keeps the same page of neighbouring segments in different slots. */
#define READER_STRIDE 61

typedef struct Slot
{
	uint32 reader_number;
	int16 page;
	bool decoded; /* else the page has only been seen */
	CedVector *vector;
} Slot;

struct CedPageCache
{
	MemoryContext context;
	Oid type;
	int *vectors_left;
	uint32 reader_number;
	Slot latest; /* for a page that is not kept */
	Slot *slots; /* NULL until a second page is read */
};

CedPageCache *
ced_page_cache_create(Oid type, int *vectors_left)
{
	CedPageCache *cache = palloc(sizeof(CedPageCache));

	*cache = (CedPageCache){.context = CurrentMemoryContext, .type = type};
	cache->vectors_left = vectors_left;
	return cache;
}

void
ced_page_cache_bind(CedPageCache *cache, uint32 reader_number)
{
	Assert(reader_number != 0);
	cache->reader_number = reader_number;
}

static inline bool
is_for(const CedPageCache *cache, const Slot *slot, int page)
{
	return slot->reader_number == cache->reader_number && slot->page == page;
}

static void
assign(const CedPageCache *cache, Slot *slot, int page)
{
	*slot = (Slot){cache->reader_number, (int16) page, false, slot->vector};
}

/* The slot that has the page, or is to have it. */
static Slot *
choose_slot(CedPageCache *cache, CedColumnReader *reader, int page)
{
	Slot *slot;

	/* A reader holds the strings of only one page, unless all share a dictionary. */
	if (is_for(cache, &cache->latest, page) || cache->latest.vector == NULL ||
		(cache->slots == NULL && *cache->vectors_left <= 0) ||
		(ced_type_kind(cache->type) == CED_BYTES && reader->column->dictionary == NULL))
		return &cache->latest;
	if (cache->slots == NULL)
		cache->slots = MemoryContextAllocZero(cache->context, SLOTS * sizeof(Slot));
	slot = &cache->slots[(page + cache->reader_number * READER_STRIDE) % SLOTS];
	if (!is_for(cache, slot, page))
	{
		assign(cache, slot, page);
		return &cache->latest;
	}
	if (slot->vector == NULL && *cache->vectors_left <= 0)
		return &cache->latest;
	*cache->vectors_left -= slot->vector == NULL;
	return slot;
}

CedVector *
ced_page_cache_read(CedPageCache *cache, CedColumnReader *reader, int page)
{
	Slot *slot = choose_slot(cache, reader, page);

	if (slot->decoded && is_for(cache, slot, page))
		return slot->vector;
	if (slot->vector == NULL)
		slot->vector = ced_vector_create(cache->context, cache->type);
	assign(cache, slot, page);
	ced_column_read_page(reader, page, slot->vector);
	slot->decoded = true;
	return slot->vector;
}
