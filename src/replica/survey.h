/*
 * survey.h
 *		Asks the cloud what a replica has.
 */
#ifndef CED_SURVEY_H
#define CED_SURVEY_H

#include "store/shipment.h"

typedef struct CedSurvey
{
	CedSegmentSet set; /* with the archive's attribute numbers */
	Ced__Owner *owner; /* NULL if only release 0.2 has written it */
	Ced__History history;
} CedSurvey;

/* Of an archive.  "list" asks for more than the version. */
extern CedRefusal ced_survey(const CedReplica *target, bool list, CedSurvey *survey);

/* The version and the description, without segments. */
extern CedRefusal ced_survey_description(const CedReplica *target, CedSurvey *survey);

/* Appends the entries of a reply to a set, which they leave unsorted. */
extern void ced_survey_read(CedSegmentSet *set, ProtobufCBinaryData entries, bool of_cache);

/* Makes those of an archive's segments loose that the table has with other deletions or columns. */
extern void ced_survey_loosen(CedSegmentSet *archive, const CedSegmentList *own);

/* Has the archive refuse every edge that does not know the version that this sets. */
extern CedRefusal ced_take_over(const CedReplica *target, Ced__Version *version);

/* Never 0. */
extern uint64 ced_random_token(void);

#endif
