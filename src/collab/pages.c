/*
 * pages.c
 *		A segment source made of extents from the cloud.
 */
#include "postgres.h"

#include "collab/pages.h"

typedef struct PagesSource
{
	CedSource source;
	MemoryContext context;
	CedHost *host;
	const CedPart *part;
	const Ced__StretchResult *result;
	CedSource *local;
} PagesSource;

/* The last extent that starts at or before "offset", or NULL. */
static const Ced__Extent *
find_extent(const Ced__StretchResult *result, uint32 offset)
{
	size_t low = 0;
	size_t high = result->n_pages;

	while (low < high)
	{
		size_t middle = (low + high) / 2;

		if (result->pages[middle]->offset <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low > 0 ? result->pages[low - 1] : NULL;
}

static void
read_pages(CedSource *source, uint32 offset, uint32 length, char *to)
{
	PagesSource *pages = (PagesSource *) source;
	const Ced__Extent *extent = find_extent(pages->result, offset);

	if (length == 0)
		return;
	if (extent != NULL && (uint64) offset - extent->offset + length <= extent->data.len)
	{
		memcpy(to, extent->data.data + (offset - extent->offset), length);
		return;
	}
	if (pages->local == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(pages->context);

		pages->local = pages->host->open(pages->host, pages->part);
		MemoryContextSwitchTo(caller);
	}
	pages->local->read(pages->local, offset, length, to);
}

CedSource *
ced_pages_source(CedHost *host, const CedPart *part, const Ced__StretchResult *result)
{
	PagesSource *pages = palloc(sizeof(PagesSource));

	*pages = (PagesSource){
		.source = {.name = "the cloud's reply", .size = part->size, .read = read_pages},
		.context = CurrentMemoryContext,
		.host = host,
		.part = part,
		.result = result,
	};
	return &pages->source;
}
