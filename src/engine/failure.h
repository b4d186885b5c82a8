/*
 * failure.h
 *		How the engine reports a value that it cannot compute.
 *
 * Normally that is PostgreSQL's error.  But a scan may run ahead of the joins and
 * filters above it, and so meet rows that must not fail the query.  Then a failure
 * only sets a flag, the kernel goes on with some harmless value, and the caller
 * throws the results away.  No error is raised, and so none has to be caught.
 */
#ifndef CED_FAILURE_H
#define CED_FAILURE_H

typedef enum CedFailure
{
	CED_INT2_RANGE,
	CED_INT4_RANGE,
	CED_INT8_RANGE,
	CED_TIME_RANGE,
	CED_FLOAT_OVERFLOW,
	CED_FLOAT_UNDERFLOW,
	CED_ZERO_DIVISOR,
	CED_NEGATIVE_ROOT,
	CED_NAN_BUCKET
} CedFailure;

/* Raises the error, or returns if the scan is running ahead. */
extern pg_attribute_cold void ced_fail(CedFailure failure);

/* To be asked before a call that may raise an error: if true, it counts as failed unmade. */
extern bool ced_fail_if_ahead(void);

/* Calls "work", which may run the engine but no SQL.  Returns false if anything has failed. */
extern bool ced_run_ahead(void (*work)(void *arg), void *arg);

#endif
