/*
 * ascii.c
 *		Changes the case of ASCII text without the locale's help.
 *
 * PostgreSQL converts each string to wide characters and back, which takes ten times as long as
 * matching it does.  Any other text still goes to PostgreSQL's function.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "format/kernels.h"
#include "upper/ascii.h"

CED_VECTORISED static bool
flip_letters(const uint8 *restrict from, int length, uint8 first, uint8 *restrict to)
{
	uint8 bits = 0;

	for (int i = 0; i < length; i++)
	{
		bits |= from[i];
		to[i] = from[i] ^ ((uint8) (from[i] - first) <= 'z' - 'a' ? 'a' ^ 'A' : 0);
	}
	return !IS_HIGHBIT_SET(bits);
}

/* Gives the letters of the alphabet that starts at "first" the other case.  NULL unless ASCII. */
static text *
change_case(Datum value, char first)
{
	const text *from = DatumGetTextPP(value);
	int length = VARSIZE_ANY_EXHDR(from);
	text *to = palloc(VARHDRSZ + length);

	SET_VARSIZE(to, VARHDRSZ + length);
	return flip_letters((const uint8 *) VARDATA_ANY(from), length, first, (uint8 *) VARDATA(to))
			   ? to
			   : NULL;
}

static Datum
ascii_lower(PG_FUNCTION_ARGS)
{
	text *result = change_case(PG_GETARG_DATUM(0), 'A');

	return result != NULL ? PointerGetDatum(result) : lower(fcinfo);
}

static Datum
ascii_upper(PG_FUNCTION_ARGS)
{
	text *result = change_case(PG_GETARG_DATUM(0), 'a');

	return result != NULL ? PointerGetDatum(result) : upper(fcinfo);
}

static Datum
ascii_ilike(PG_FUNCTION_ARGS)
{
	text *string = change_case(PG_GETARG_DATUM(0), 'A');
	text *pattern = change_case(PG_GETARG_DATUM(1), 'A');

	if (string == NULL || pattern == NULL)
		return texticlike(fcinfo);
	return DirectFunctionCall2Coll(bytealike, C_COLLATION_OID, PointerGetDatum(string),
								   PointerGetDatum(pattern));
}

static Datum
ascii_not_ilike(PG_FUNCTION_ARGS)
{
	return BoolGetDatum(!DatumGetBool(ascii_ilike(fcinfo)));
}

/* Turkish, for one, has another pair for "i". */
static bool
has_plain_letters(Oid collation)
{
	Datum small = CStringGetTextDatum("abcdefghijklmnopqrstuvwxyz");
	Datum capital = PointerGetDatum(change_case(small, 'a'));

	return OidIsValid(collation) && get_collation_isdeterministic(collation) &&
		   datum_image_eq(DirectFunctionCall1Coll(lower, collation, capital), small, false, -1) &&
		   datum_image_eq(DirectFunctionCall1Coll(upper, collation, small), capital, false, -1);
}

void
ced_ascii_speed_up(FmgrInfo *function, Oid collation)
{
	static const struct
	{
		Oid function;
		PGFunction twin;
	} twins[] = {{F_LOWER_TEXT, ascii_lower},
				 {F_UPPER_TEXT, ascii_upper},
				 {F_TEXTICLIKE, ascii_ilike},
				 {F_TEXTICNLIKE, ascii_not_ilike}};

	for (size_t i = 0; i < lengthof(twins); i++)
		if (twins[i].function == function->fn_oid && has_plain_letters(collation))
			function->fn_addr = twins[i].twin;
}
