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

#include "plan/spec_builder.h"

extern int ced_translate_expr(CedTranslator *t, Node *node);

/* The rows for which a clause, or all of a list of them, is true */
extern int ced_translate_predicate(CedTranslator *t, Node *clause);

/* An int4 expression for the scale that a decimal's value is shown with, or NULL. */
extern Node *ced_decimal_shown_scale(Node *node);

/*
 * With "is_label" the key's value is not the expression's, but a
 * value of its only column from which the expression gives that.
 */
extern Ced__GroupKey *ced_translate_key(CedTranslator *t, Node *node, bool *is_label);

/* A key that tells any two values apart, also where SQL calls them equal, or has no equality. */
extern Ced__GroupKey *ced_translate_exact_key(CedTranslator *t, Node *node);

#endif
