/*
 * report.c
 *		Collects the reasons for a scan's moves.
 */
#include "postgres.h"

#include "collab/host.h"

static void
add_reason(CedReport *report, const char *reason)
{
	for (int i = 0; i < report->nreasons; i++)
		if (strcmp(report->reasons[i], reason) == 0)
			return;

	/* When the list is full, its last place shows the latest. */
	report->nreasons = Min(report->nreasons + 1, CED_MAX_REASONS);
	strlcpy(report->reasons[report->nreasons - 1], reason, CED_REASON_BYTES);
}

void
ced_report_reason(CedReport *report, const char *format, ...)
{
	char reason[CED_REASON_BYTES];
	va_list args;

	va_start(args, format);
	vsnprintf(reason, sizeof(reason), format, args);
	va_end(args);
	add_reason(report, reason);
}

void
ced_report_merge(CedReport *total, const CedReport *part)
{
	for (int i = 0; i < CED_NUM_COUNTERS; i++)
		total->counters[i] += part->counters[i];
	total->lanes = Max(total->lanes, part->lanes);
	for (int i = 0; i < part->nreasons; i++)
		add_reason(total, part->reasons[i]);
}
