/*
 * history.h
 *		What a rollup knows that its source no longer does: frozen, settled and folded windows.
 *
 * Whoever changes it has the rollup's writer lock to itself.
 */
#ifndef CED_HISTORY_H
#define CED_HISTORY_H

#include "write/rollup_changes.h"

/* A row of ced.fold */
typedef struct CedFold
{
	int64 label;
	CedSpan times; /* of the rows that the window has lost */
	int64 turn;	   /* the higher, the later it was last added to */
	bool is_whole; /* no time of the window was kept then */
	size_t size;   /* of the parts */
	char *parts;   /* a JSON array; see queries.c */
} CedFold;

/* CedFolds, in the order of their labels.  Without "with_parts", those are NULL. */
extern List *ced_folds_read(Oid rollup, Snapshot snapshot, CedSpan labels, bool with_parts);

/* Adds or replaces the window's row. */
extern void ced_fold_store(Oid rollup, const CedFold *fold);
extern void ced_folds_remove(Oid rollup, CedSpan labels);

extern int64 ced_folds_next_turn(Oid rollup);

/* Packed, and joined across "gap". */
extern CedSpans ced_folds_labels(List *folds, uint64 gap);

/* In a list that is in the order of its labels; or NULL. */
extern CedFold *ced_folds_find(List *folds, int64 label);

/* The times of all three kinds of window. */
extern CedSpans ced_history_times(const CedRollup *rollup, Snapshot snapshot);

/* Those that may have rows which the rollup has never counted. */
extern CedSpans ced_uncounted_times(const CedRollup *rollup, Snapshot snapshot);

typedef enum CedFoldChoice
{
	CED_ALL_FOLDS,
	CED_CUT_FOLDS, /* not the whole ones, which keeps the history small */
	CED_NO_FOLDS
} CedFoldChoice;

/* A bytea.  The folds that are not chosen come as settled windows. */
extern Datum ced_history_pack(const CedRollup *rollup, Snapshot snapshot, CedFoldChoice choice);

/* Whether such bytes tell of other times than the rollup's history.  Refuses damaged ones. */
extern bool ced_history_has_news(const CedRollup *rollup, Datum bytes);

/* Adds them to the rollup's history, and stores the rollup. */
extern void ced_history_merge(CedRollup *rollup, Datum bytes);

#endif
