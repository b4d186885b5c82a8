/*
 * report.h
 *		What a scan did, for EXPLAIN ANALYZE.  Holds no pointers, so it can be shared.
 */
#ifndef CED_REPORT_H
#define CED_REPORT_H

#include "server/activity.h"

#define CED_MAX_REASONS 8
#define CED_REASON_BYTES 300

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

#endif
