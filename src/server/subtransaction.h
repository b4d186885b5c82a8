/*
 * subtransaction.h
 *		Calls in a subtransaction.  What they allocate is in the caller's memory context.
 */
#ifndef CED_SUBTRANSACTION_H
#define CED_SUBTRANSACTION_H

/* Returns the error that has rolled the subtransaction back, or NULL. */
extern ErrorData *ced_try(void (*body)(void *), void *argument);

/* As ced_try(), but a cancellation is raised again. */
extern ErrorData *ced_attempt(void (*body)(void *), void *argument);

/* Keeps none of the locks and settings of "body".  Any error is raised again. */
extern void ced_call_and_roll_back(void (*body)(void *), void *argument);

#endif
