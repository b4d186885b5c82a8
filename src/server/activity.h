/*
 * activity.h
 *		The scans, merges and uploads that are running, and totals of past scans.
 */
#ifndef CED_ACTIVITY_H
#define CED_ACTIVITY_H

typedef enum CedJob
{
	CED_JOB_EDGE_SCAN,
	CED_JOB_CLOUD_SCAN,
	CED_JOB_MERGE,
	CED_JOB_UPLOAD
} CedJob;

/* Only its own process writes this, without a lock: a reader may see it half changed. */
typedef struct CedProgress
{
	CedJob job;
	int64 done;
	int64 total;
} CedProgress;

/* In the order of EXPLAIN's fields, and of the columns of ced.totals */
typedef enum CedCounter
{
	CED_EDGE_CHUNKS,
	CED_CLOUD_CHUNKS,
	CED_SKIPPED_CHUNKS,
	CED_MIGRATIONS,
	CED_FALLBACKS,
	CED_CLOUD_BYTES,
	CED_NUM_COUNTERS
} CedCounter;

extern void ced_activity_init(void);

/* Shows in ced.activity until the current context is reset. */
extern CedProgress *ced_activity_begin(CedJob job, Oid relid, int64 total);

extern bool ced_activity_uses_cloud(void);
extern void ced_activity_count_scan(const int64 counters[CED_NUM_COUNTERS]);

#endif
