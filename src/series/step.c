/*
 * step.c
 *		The window function ced.step().  Like lag(), it ignores the frame.
 */
#include "postgres.h"

#include "fmgr.h"
#include "windowapi.h"

#include "engine/counter.h"

static double
argument_or(WindowObject window, int place, double if_null)
{
	bool isnull;
	Datum value = WinGetFuncArgCurrent(window, place, &isnull);

	return isnull ? if_null : DatumGetFloat8(value);
}

PG_FUNCTION_INFO_V1(ced_step);

Datum
ced_step(PG_FUNCTION_ARGS)
{
	WindowObject window = PG_WINDOW_OBJECT();
	CedCounter *counter = WinGetPartitionLocalMemory(window, sizeof(CedCounter));
	double value = argument_or(window, 0, NAN);
	double tolerance = argument_or(window, 1, 0);
	double wrap = argument_or(window, 2, CED_NO_WRAP);
	double growth;

	if (!ced_counter_accepts(tolerance, wrap))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				tolerance >= 0 ? errmsg("wrap of a counter must be more than twice its tolerance")
							   : errmsg("tolerance of a counter must be zero or more"));

	/* No earlier row is needed, so they need not pile up. */
	WinSetMarkPosition(window, WinGetCurrentPosition(window));
	if (!ced_counter_step(counter, value, tolerance, wrap, &growth))
		PG_RETURN_NULL();
	PG_RETURN_FLOAT8(growth);
}
