/*
 * supply.h
 *		Compares tables with their cache, which then forgets what they no longer have.
 */
#ifndef CED_SUPPLY_H
#define CED_SUPPLY_H

#include "replica/upload.h"

/* One visit to a cache: a survey, the comparison of each table, and a report. */
typedef struct CedSupply
{
	CedReplica cache;
	Ced__SurveyResult *held;
	bool may_drop;	/* manifests show all that the survey has shown */
	bool wants_any; /* a table has a file that should be cached, whether or not it is */
	Ced__Survey report;
} CedSupply;

/* Of one table, or with InvalidOid of all.  The tables must be read afterwards. */
extern CedRefusal ced_supply_begin(CedSupply *supply, CedLink *link, Oid relid);

/* Whether option "sync" wants a segment in the cache. */
extern bool ced_supply_is_wanted(const CedTable *table, const CedSegmentInfo *segment);

/* Returns the table's files that the cache lacks, in order of time. */
extern CedSegmentList ced_supply_compare(CedSupply *supply, const CedTable *table,
										 Snapshot snapshot);

/* Has the cache forget the tables that are not among "existing" too, if the survey was of all. */
extern CedRefusal ced_supply_report(CedSupply *supply, List *existing);

extern CedRefusal ced_supply_upload(CedUpload *upload);

/* For ced.sync().  Returns the number of files that it has sent. */
extern int64 ced_supply_now(CedTable *table);

/*
 * The CedLinks whose caches may hold this database's segments, even from before a restart.
 * Those are told what to forget although nothing else needs them.
 */
extern List *ced_supply_links(void);

#endif
