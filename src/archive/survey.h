/*
 * survey.h
 *		Asks the cloud what a table's archive has.
 */
#ifndef CED_SURVEY_H
#define CED_SURVEY_H

#include "store/shipment.h"
#include "sync/remote.h"

/* Why the cloud did not do what was asked.  All zeros if it did. */
typedef struct CedRefusal
{
	int sqlstate;
	const char *text;
	const char *hint;
} CedRefusal;

typedef struct CedSurvey
{
	Ced__Version version; /* with token 0 if there is no archive */
	TimestampTz as_of;
	Ced__Owner *owner; /* NULL if only release 0.2 has written it */
	Ced__History history;
	Ced__Description *description;
	uint32 description_crc;
	CedSegmentList live; /* as cold segments, with the archive's attribute numbers */
	List *loose;		 /* ids */
} CedSurvey;

/* "list" asks for more than the version. */
extern CedRefusal ced_survey(const CedTableFiles *target, bool list, CedSurvey *survey);

/* Has the archive refuse every edge that does not know the version that this sets. */
extern CedRefusal ced_take_over(Oid relid, const CedTableFiles *target, Ced__Version *version);

/* What the cloud has of a table, given the table's own segments. */
extern CedMarks ced_survey_marks(const CedSurvey *survey, const CedSegmentList *own);

extern CedRefusal ced_refusal_of(const CedTableFiles *target, int sqlstate, const char *text);
extern void ced_refusal_raise(CedRefusal refusal, const char *action, const CedTableFiles *target);

/* Never 0. */
extern uint64 ced_random_token(void);

#endif
