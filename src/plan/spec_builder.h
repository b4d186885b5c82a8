/*
 * spec_builder.h
 *		A ScanSpec while it is being built.
 *
 * Functions that return a node's number return -1 if they fail, as they do if an
 * operand is -1.
 */
#ifndef CED_SPEC_BUILDER_H
#define CED_SPEC_BUILDER_H

#include "nodes/primnodes.h"
#include "pgtime.h"

#include "engine/spec.h"
#include "store/table.h"

/* What the int8 values of an expression of type numeric mean */
typedef struct CedDigits
{
	int scale;	   /* -1 if the expression is no decimal */
	int precision; /* past CED_DECIMAL_DIGITS, the values serve only to be compared */
	bool mixed;	   /* PostgreSQL would show some values with a lesser scale */
	bool infinite; /* the two extreme values stand for the infinities */
} CedDigits;

#define CED_NO_DIGITS ((CedDigits){.scale = -1})

typedef struct CedTranslator
{
	CedTable *table;			 /* NULL if the outcome is all that matters */
	const NullableDatum *params; /* NULL in the planner, where they count as NULL */

	/* Above the scan, any part that the engine lacks becomes a column, if its value is a number. */
	bool takes_operands;
	List *operands; /* the node for each of the spec's columns */

	List *columns; /* the table's column for each of the spec's */
	List *exprs;
	List *digits; /* a CedDigits for each expression */
	List *predicates;
	List *keys;
	List *aggregates;
	int steps;
	bool utf8;
	bool has_trends;
	bool can_fail; /* something so far may raise an error for some rows */
} CedTranslator;

extern CedTranslator *ced_translator_create(CedTable *table, const NullableDatum *params);
extern Ced__ScanSpec *ced_translator_finish(CedTranslator *t);
extern uint32 ced_translate_column(CedTranslator *t, AttrNumber attnum);

extern int ced_add_expr(CedTranslator *t, Ced__Expr__Op op, Oid type, List *args);
extern int ced_add_operand(CedTranslator *t, Node *node);
extern int ced_add_number(CedTranslator *t, Oid type, bool isnull, int64 number);
extern int ced_add_with_constant(CedTranslator *t, Ced__Expr__Op op, Oid type, List *args,
								 Ced__Value constant);

/* A constant, and an operator or function, of type numeric */
extern int ced_add_decimal_literal(CedTranslator *t, const Const *literal);
extern int ced_add_decimal_call(CedTranslator *t, Oid function, List *operands);

/* Brings those of these expressions that are decimals to one scale, which "common" describes. */
extern List *ced_align_decimals(CedTranslator *t, List *exprs, CedDigits *common);
extern int ced_decimal_to_float(CedTranslator *t, int expr);

/* False if the node is no constant. */
extern bool ced_constant_value(const CedTranslator *t, Node *node, NullableDatum *value);

/* The name of a built-in operator or function; "" for any other. */
extern const char *ced_builtin_operator(Oid opno);
extern const char *ced_builtin_function(Oid funcid);

/* The same, but "ced." and its name for a function of ours. */
extern const char *ced_function_name(Oid funcid);

/* Whether values are equal exactly if their stored forms are, but for -0 and NaN. */
extern bool ced_equality_is_plain(Oid type, Oid collation);

/* The function that a call or an operator runs, and its arguments; else InvalidOid. */
extern Oid ced_called_function(Node *node, List **args);

extern Node *ced_strip_relabels(Node *node);
extern uint32 *ced_number_array(List *numbers, size_t *count);

static inline Ced__Expr *
ced_translated(const CedTranslator *t, int expr)
{
	return list_nth(t->exprs, expr);
}

static inline CedDigits *
ced_digits(const CedTranslator *t, int expr)
{
	return list_nth(t->digits, expr);
}

/* Whether the expression's value, and not just its order, can be had from the engine. */
static inline bool
ced_has_value(const CedTranslator *t, int expr)
{
	return !ced_digits(t, expr)->mixed && ced_digits(t, expr)->precision <= CED_DECIMAL_DIGITS;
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

#endif
