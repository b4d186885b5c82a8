/*
 * queue.h
 *		Hands out each chunk of a scan exactly once.
 *
 * Both tiers take ranges from here, and either finish them or give them back.
 * That is all it takes for no row to be lost or repeated when a scan moves.
 */
#ifndef CED_QUEUE_H
#define CED_QUEUE_H

#include "nodes/pg_list.h"
#include "port/atomics.h"
#include "utils/uuid.h"

#include "engine/scan.h"

/* One segment's part in a scan. */
typedef struct CedPart
{
	/* Set by the scan's owner, which zeroes the rest */
	pg_uuid_t id;
	uint32 size;
	uint32 checksum;
	uint32 nrows;
	uint32 chunk_rows;
	int ncolumns;
	int64 min_time;
	int64 max_time;
	bool is_file; /* only files can be on the cloud */
	bool is_cold; /* it is only there */
	const int32 *column_map;
	const Ced__Value **fills; /* by the spec's columns, in place of its own; or NULL */
	const uint64 *deleted;
	int number; /* the same in every process of a parallel scan */

	bool scanned; /* by any pass */

	/* A queue's own */
	bool cached;
	bool begun;
	bool foreign; /* another process has begun it */
	int nchunks;
	int assigned;	/* steps below this have been handed out */
	int finished;	/* a count */
	int settled;	/* all steps below this are finished */
	int64 earliest; /* no row from there on is earlier */
} CedPart;

/* The chunks of a part at steps [first, end). */
typedef struct CedRange
{
	CedPart *part;
	int first;
	int end;
} CedRange;

typedef struct CedQueue
{
	CedScan *scan;
	CedPart **parts; /* in scan order */
	int nparts;
	pg_atomic_uint32 *nallocated; /* by number, in a parallel scan */

	/* No part before these has chunks left: at all, only for the edge, for the cloud. */
	int next_any;
	int next_miss;
	int next_hit;
	int first_unfinished;
	List *returned;
	CedPart *edge_part; /* the edge's latest */

	/* Chunks */
	int64 total;
	int64 unassigned;
	int64 cached;  /* of the unassigned */
	int64 skipped; /* in segments that were ruled out whole */
} CedQueue;

typedef enum CedWanted
{
	CED_ANY_CHUNK,
	CED_UNCACHED_CHUNK,
	CED_CACHED_CHUNKS
} CedWanted;

/* The queue lives in the current context.  It uses "scan" only between its chunks. */
extern CedQueue *ced_queue_create(CedScan *scan, CedPart *parts, int nparts,
								  pg_atomic_uint32 *nallocated);

/* Takes up to "max" chunks of one part; returns false if there are none of that kind. */
extern bool ced_queue_take(CedQueue *queue, CedWanted wanted, int max, CedRange *range);
extern void ced_queue_give_back(CedQueue *queue, CedRange range);

/* "earliest" bounds the times in the rest of the part; PG_INT64_MIN if unknown. */
extern void ced_queue_finish(CedQueue *queue, CedRange range, int64 earliest);

extern void ced_queue_set_cached(CedQueue *queue, CedPart *part, bool cached);

/* No unfinished chunk has a row before this time. */
extern int64 ced_queue_watermark(CedQueue *queue);

#endif
