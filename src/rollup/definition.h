/*
 * definition.h
 *		What the query of a rollup must be like.
 */
#ifndef CED_DEFINITION_H
#define CED_DEFINITION_H

#include "rollup/windows.h"

typedef struct CedDefinition
{
	Query *query;
	TupleDesc columns;
	CedTable *source;  /* its relation is closed, but locked */
	AttrNumber window; /* the column that has the label */
	CedWindows *windows;
	List *keys;		/* the other columns that it groups by */
	bool is_unique; /* in those, as a table's key compares them */
} CedDefinition;

/* Raises an error that says why, if the view's rows cannot be kept right window by window. */
extern CedDefinition ced_definition_read(Oid view);

#endif
