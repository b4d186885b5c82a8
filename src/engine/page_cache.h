/*
 * page_cache.h
 *		Decoded pages of one column, for scans that come back to them.
 *
 * A page is kept only when it is asked for a second time, so a scan that reads
 * straight on has a single vector.
 */
#ifndef CED_PAGE_CACHE_H
#define CED_PAGE_CACHE_H

#include "format/segment.h"

typedef struct CedPageCache CedPageCache;

/* Lives in the current context.  Each kept vector counts down the shared "vectors_left". */
extern CedPageCache *ced_page_cache_create(Oid type, int *vectors_left);

/* Says whose pages are read next.  No two readers may ever have the same number, or 0. */
extern void ced_page_cache_bind(CedPageCache *cache, uint32 reader_number);

/* Valid until the next call. */
extern CedVector *ced_page_cache_read(CedPageCache *cache, CedColumnReader *reader, int page);

#endif
