/*
 * utility.h
 *		A utility statement on its way to PostgreSQL, through the modules that do work around it.
 */
#ifndef CED_UTILITY_H
#define CED_UTILITY_H

#include "tcop/utility.h"

typedef struct CedUtility CedUtility;

/* Calls ced_utility_continue() once, unless it raises an error. */
typedef void (*CedUtilityHandler)(const CedUtility *call);

/* The arguments of ProcessUtility() */
struct CedUtility
{
	PlannedStmt *plan;
	const char *text;
	bool read_only_tree;
	ProcessUtilityContext context;
	ParamListInfo params;
	QueryEnvironment *environment;
	DestReceiver *destination;
	QueryCompletion *completion;

	const CedUtilityHandler *rest; /* that have yet to see it; the last runs it */
};

/* Passes the statement on, as "plan". */
static inline void
ced_utility_continue(const CedUtility *call, PlannedStmt *plan)
{
	CedUtility next = *call;

	next.plan = plan;
	next.rest++;
	(*call->rest)(&next);
}

#endif
