/*
 * shape.h
 *		The query of a rollup as pieces of SQL, and its aggregates in parts that can be merged.
 */
#ifndef CED_SHAPE_H
#define CED_SHAPE_H

#include "rollup/definition.h"

/* A group key or a partial aggregate.  Queries call the nth of a shape "cn", counting from 1. */
typedef struct CedShapeColumn
{
	const char *sql;	 /* over the source, which is called "s" */
	const char *type;	 /* with its collation */
	const char *merge;	 /* of a partial aggregate: the aggregate that merges its values */
	AttrNumber position; /* of a key: its column in the rollup, or 0 */
} CedShapeColumn;

typedef struct CedRollupShape
{
	/* Over the source */
	const char *time;
	const char *condition;
	const char *outputs;
	const char *grouping; /* GROUP BY and HAVING */
	const char *series;	  /* may be empty */

	List *columns; /* first the keys */
	int nkeys;
	int label; /* the number of the key that is the window */

	/* Whether a row that has been dropped can come again, and is then no new one. */
	bool closes_times;

	/* Whether the rollup has a row for each group, which a row of the source cannot leave. */
	bool shows_groups;

	/* If all aggregates have parts: "finals" makes them of merged columns, for the other two. */
	bool folds;
	const char *finals;
	const char *final_outputs;
	const char *final_condition;
} CedRollupShape;

/* The SQL is for the present settings. */
extern CedRollupShape ced_rollup_shape_of(const CedDefinition *definition);

/* Whether parts that were made for one shape mean the same to a later one. */
extern bool ced_rollup_shape_extends(const CedRollupShape *later, const CedRollupShape *earlier);

#endif
