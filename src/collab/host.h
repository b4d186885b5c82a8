/*
 * host.h
 *		What a collaborative scan needs from its owner.  Outlives rescans.
 */
#ifndef CED_HOST_H
#define CED_HOST_H

#include "collab/queue.h"
#include "link/link.h"
#include "server/activity.h"

#define CED_MAX_REASONS 8
#define CED_REASON_BYTES 300

/* What a scan did, for EXPLAIN ANALYZE.  Holds no pointers, so it can be shared. */
typedef struct CedReport
{
	int64 counters[CED_NUM_COUNTERS];
	int lanes; /* the most that a process used at once */
	int nreasons;
	char reasons[CED_MAX_REASONS][CED_REASON_BYTES];
} CedReport;

/* A reason is kept once, however often it recurs. */
extern void ced_report_reason(CedReport *report, const char *format, ...) pg_attribute_printf(2, 3);
extern void ced_report_merge(CedReport *total, const CedReport *part);

typedef struct CedHost
{
	/* Opens a segment on the edge, in the current context. */
	CedSource *(*open)(struct CedHost *host, const CedPart *part);

	/* Tells that a segment was scanned, and that the cloud has or lacks one. */
	void (*scanned)(struct CedHost *host, const CedPart *part);
	void (*probed)(struct CedHost *host, const CedPart *part);

	CedLink *link; /* NULL keeps the scan on the edge */
	Ced__TableRef *table;
	uint32 fragment; /* tells the scans of one query apart */
	double avoid_cloud_until;
	bool rescanned;

	/* In a parallel scan: counters that its processes share, by the parts' numbers; see queue.c */
	pg_atomic_uint32 *nallocated;
	int nshared;

	CedReport report;
	CedProgress *progress;
} CedHost;

#endif
