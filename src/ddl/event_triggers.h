/*
 * event_triggers.h
 *		Fires event triggers around a statement that is part core's work and part ours.
 *
 * Core fires them around its own part, and so after our locks and before our rows fit.
 * It fires none for a subcommand, so we run its part as one, and fire them ourselves.
 */
#ifndef CED_EVENT_TRIGGERS_H
#define CED_EVENT_TRIGGERS_H

#include "tcop/utility.h"

/* Whether core might fire a trigger for the statement */
extern bool ced_event_triggers_apply(Node *statement, ProcessUtilityContext context);

/* "run" must give core the context PROCESS_UTILITY_SUBCOMMAND. */
extern void ced_event_triggers_around(Node *statement, void (*run)(void *arg), void *arg);

/* Runs a step of the current statement, which triggers are not told of as a command. */
extern void ced_event_triggers_hide(PlannedStmt *plan, const char *text);

/* Call before a table's rows are stored anew, with the statement that asks for it. */
extern void ced_event_triggers_rewrite(const Node *statement, Oid relid);

#endif
