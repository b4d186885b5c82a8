/*
 * operator.h
 *		The one interface of everything that produces a scan's results.
 *
 * See the README beside this file for the rules.
 */
#ifndef CED_OPERATOR_H
#define CED_OPERATOR_H

#include "nodes/execnodes.h"

#include "engine/group_stream.h"
#include "exec/part_set.h"
#include "values/codec.h"

struct ExplainState;

/* A column of a batch, in its type's own order */
typedef struct CedSortKey
{
	int column; /* an output of the spec, or for groups a key */
	Oid collation;
	bool descends;
	bool nulls_first;
	CedCodec *codec; /* for a series column; NULL for the time and its windows */
} CedSortKey;

/* Some rows or some groups, valid until their operator is called again */
typedef struct CedExecBatch
{
	/* Unless the spec is grouped: a vector for each output, and which of their rows count */
	CedVector **vectors;
	CedRows rows;
	int count;
	int nrows;		 /* of each vector; set only above the scan, see upper/node.h */
	uint64 constant; /* a bit for each of the first outputs, set if all those rows agree in it */

	/* Where those rows are stored, if they come straight from a segment; else NULL */
	const CedPart *part;
	uint32 first_row;

	CedCursor records; /* if it is grouped; see engine/groups.h */

	/* The order within this batch, and from each batch of the pass to the next */
	int norder;
	const CedSortKey *order;
} CedExecBatch;

#define CED_OUTPUT_BIT(output) ((output) < 64 ? UINT64CONST(1) << (output) : 0)

typedef struct CedOperator CedOperator;

/* The first two are required, and run in the pass's memory context. */
typedef struct CedOperatorMethods
{
	void (*open)(CedOperator *op);
	const CedExecBatch *(*next)(CedOperator *op);
	void (*close)(CedOperator *op); /* its input is closed already */
	void (*explain)(const CedOperator *op, struct ExplainState *es);
} CedOperatorMethods;

typedef enum CedOperatorState
{
	CED_OPERATOR_CLOSED,
	CED_OPERATOR_RUNNING,
	CED_OPERATOR_ENDED
} CedOperatorState;

/* The first member of each operator's own struct */
struct CedOperator
{
	const CedOperatorMethods *methods;
	CedOperator *input; /* NULL in a leaf */
	CedOperatorState state;
	CedExecBatch batch;

	/* Of the pass */
	MemoryContext context;
	const Ced__ScanSpec *spec;
	CedPartSet *parts;
	CedSorter sorter; /* for groups that it has to hold back; closing empties it */
};

/* A closed operator of "size" bytes, all else zero, in the current context. */
extern void *ced_operator_create(size_t size, const CedOperatorMethods *methods,
								 CedOperator *input);

/* Begins a pass, whose memory is the current context's.  To rescan, close and open again. */
extern void ced_operator_open(CedOperator *op, const Ced__ScanSpec *spec, CedPartSet *parts);

/* NULL at the end, and from then on. */
extern const CedExecBatch *ced_operator_next(CedOperator *op);

/* Ends the pass, if there is one.  Needed before its memory goes, unless the transaction aborts. */
extern void ced_operator_close(CedOperator *op);
extern void ced_operator_explain(const CedOperator *op, struct ExplainState *es);

/* For a "next" method: the operator's batch with these records, or NULL if there are none. */
static inline const CedExecBatch *
ced_operator_return_records(CedOperator *op, const char *records, size_t length)
{
	op->batch.records = ced_records_in(records, length);
	return length > 0 ? &op->batch : NULL;
}

/* The operators, each in the file of its name. */

/*
 * The leaf: the same rows or groups on whichever tiers it runs.  With "partial", a group may come
 * in several records.  With "parallel", it shares its work through the host's counters, if any.
 */
extern CedOperator *ced_collab_scan_create(CedHost *host, bool partial, bool parallel);

/* Merges the strings of partial groups that a plan node returns. */
extern CedOperator *ced_combine_create(PlanState *source);

/*
 * Rows by some series columns, by time, or by the first and then the second.  A spec's limit must
 * be on that time alone.  "first_rows" is a guess at how many will be fetched.
 */
extern CedOperator *ced_ordered_create(CedOperator *input, const CedSortKey *keys, int nkeys,
									   uint32 first_rows);

/* Groups by a window on the time column.  "first_windows" is a like guess, or 0 for all. */
extern CedOperator *ced_ordered_groups_create(CedOperator *input, const CedSortKey *key,
											  uint32 first_windows);

/* Whole groups, from the pieces that a spec with trends makes of them. */
extern CedOperator *ced_trends_create(CedOperator *input, CedHost *host);

/*
 * Computes all groups when it is opened, and raises no error for a value.  If one has failed, the
 * pass has ended by then, and is of no use.  Rows just pass through.
 */
extern CedOperator *ced_run_ahead_create(CedOperator *input);

/* Narrows its input to the values of an output that pass the conditions of "node". */
extern CedOperator *ced_sieve_create(CedOperator *input, CedHost *host, ScanState *node, int output,
									 CedCodec *codec, int place);

/* With more values than this, a sieve does nothing. */
#define CED_MAX_SIEVE 20000

#endif
