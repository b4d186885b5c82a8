/*
 * declaration.h
 *		The whole description of a table, from which ced.rebuild() can create it again.
 */
#ifndef CED_DECLARATION_H
#define CED_DECLARATION_H

#include "utils/builtins.h"

#include "store/description.h"

/* A rollup's state is the one that "snapshot" sees.  No setting of the session has a say. */
extern Ced__Description *ced_declaration_describe(CedTable *table, Snapshot snapshot);

/* For rollup/portable.h.  NULL unless it declares a rollup. */
static inline bytea *
ced_declaration_state(const Ced__Declaration *declaration)
{
	return declaration != NULL && declaration->source > 0
			   ? cstring_to_text_with_len((const char *) declaration->state.data,
										  (int) declaration->state.len)
			   : NULL;
}

/* Something that no row of a table may make false */
typedef struct CedCondition
{
	Node *expr;
	char *text; /* as in a description */
	bool is_check;
} CedCondition;

/* Those of NOT NULL, CHECK, domains and partition bounds. */
extern List *ced_declaration_conditions(const CedTable *table);

/* Fixes how values and names are written and read, until AtEOXact_GUC() with the result. */
extern int ced_declaration_settings(void);

#endif
