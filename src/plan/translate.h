/*
 * translate.h
 *		Turns the lifted expressions of a plan into a ScanSpec.
 *
 * The planner runs the same code, without values for the Params, to learn what
 * can be pushed down.  So whether a translation succeeds never depends on a
 * Param's value.  Functions that return a node's number return -1 if it fails.
 */
#ifndef CED_TRANSLATE_H
#define CED_TRANSLATE_H

#include "nodes/primnodes.h"

#include "engine/spec.h"
#include "store/table.h"

typedef struct CedTranslator
{
	CedTable *table;
	const NullableDatum *params; /* NULL in the planner, where they count as NULL */

	List *columns; /* the table's column for each of the spec's */
	List *exprs;
	List *predicates;
	List *keys;
	List *aggregates;
	bool utf8;
	bool can_fail; /* something so far may raise an error for some rows */
} CedTranslator;

/* translate.c */
extern CedTranslator *ced_translator_create(CedTable *table, const NullableDatum *params);
extern Ced__ScanSpec *ced_translator_finish(CedTranslator *t);
extern uint32 ced_translate_column(CedTranslator *t, AttrNumber attnum);
extern int ced_translate_expr(CedTranslator *t, Node *node);
extern int ced_translate_constant(CedTranslator *t, Oid type, NullableDatum value);

/* False if the node is no constant. */
extern bool ced_constant_value(const CedTranslator *t, Node *node, NullableDatum *value);

/* The name of a built-in operator or function; "" for any other. */
extern const char *ced_builtin_operator(Oid opno);
extern const char *ced_builtin_function(Oid funcid);

/* Whether values are equal exactly if their stored forms are, but for -0 and NaN. */
extern bool ced_equality_is_plain(Oid type, Oid collation);

extern Node *ced_strip_relabels(Node *node);
extern uint32 *ced_number_array(List *numbers, size_t *count);

static inline Ced__Expr *
ced_translated(const CedTranslator *t, int expr)
{
	return list_nth(t->exprs, expr);
}

static inline bool
ced_is_integer_type(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID;
}

static inline bool
ced_is_datetime_type(Oid type)
{
	return type == DATEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID;
}

/* predicate.c: the rows for which a clause, or all of a list of them, is true */
extern int ced_translate_predicate(CedTranslator *t, Node *clause);

/*
 * group_key.c.  With "is_label" the key's value is not the expression's, but a
 * value of its only column from which the expression gives that.
 */
extern Ced__GroupKey *ced_translate_key(CedTranslator *t, Node *key, bool *is_label);

#endif
