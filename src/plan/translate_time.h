/*
 * translate_time.h
 *		Functions of a time.  The caller translates the time itself, between the two steps.
 */
#ifndef CED_TRANSLATE_TIME_H
#define CED_TRANSLATE_TIME_H

#include "plan/spec_builder.h"

typedef struct CedTimeCall
{
	Node *time;

	/* For the second step */
	Node *node;
	List *args;
	int form;
	Ced__Window *window;
} CedTimeCall;

/* "function" and "args" are the node's.  The time of day comes out as an int8. */
extern bool ced_match_time_call(Node *node, Oid function, List *args, CedTimeCall *call);
extern int ced_add_time_call(CedTranslator *t, const CedTimeCall *call, int time);

/* For a node with one value for each window, which need not be its start, the time; else NULL. */
extern Node *ced_match_label(Node *node, Ced__Window **window);

#endif
