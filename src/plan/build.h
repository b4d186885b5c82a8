/*
 * build.h
 *		Short ways to build expressions.  The arguments are shared, not copied.
 */
#ifndef CED_BUILD_H
#define CED_BUILD_H

#include "nodes/primnodes.h"

extern Node *ced_build_int4(int32 value);
extern Node *ced_build_int8(int64 value);

/* A call of a function that is not polymorphic and minds no collation. */
extern Node *ced_build_call(Oid function, List *args);

#define ced_call1(function, a) ced_build_call(function, list_make1(a))
#define ced_call2(function, a, b) ced_build_call(function, list_make2(a, b))

/* Between the types of numbers, or from a domain over one. */
extern Node *ced_build_cast(Node *value, Oid type);

/* Whether the value is not NULL, as count() sees it. */
extern Node *ced_build_known(Node *value);
extern Node *ced_build_coalesce(Node *value, Node *otherwise);

/* "branches" has a condition, then its result, and so on.  "otherwise" may be NULL. */
extern Node *ced_build_case(List *branches, Node *otherwise);

/* A plain aggregate.  "filter" may be NULL. */
extern Aggref *ced_build_aggregate(Oid function, Oid type, List *args, Expr *filter);

#endif
