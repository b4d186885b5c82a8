/*
 * translate_time.c
 *		AT TIME ZONE, extract(), casts of a time, and adding an interval.
 *
 * The engine first shifts a time to the reading of a zone's clocks, and takes
 * its fields from that.
 */
#include "postgres.h"

#include <ctype.h>

#include "nodes/nodeFuncs.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/fmgroids.h"
#include "utils/timestamp.h"

#include "engine/window.h"
#include "plan/translate.h"

static int
add_shift(CedTranslator *t, Oid type, Node *time, int64 microseconds, pg_tz *zone)
{
	int number =
		ced_add_expr(t, CED__EXPR__OP__SHIFT, type, list_make1_int(ced_translate_expr(t, time)));
	Ced__Expr *shift;

	if (number < 0)
		return -1;
	shift = ced_translated(t, number);
	shift->constant = ced_message_new(&ced__value__descriptor);
	shift->constant->number = microseconds;
	if (zone != NULL)
	{
		shift->window = ced_message_new(&ced__window__descriptor);
		shift->window->width = 1;
		ced_window_set_zone(shift->window, zone);
	}
	return number;
}

/* The timestamp that the session's clocks show. */
static int
translate_clock(CedTranslator *t, Node *time)
{
	return ced_stored_type(exprType(time)) == TIMESTAMPTZOID
			   ? add_shift(t, TIMESTAMPOID, time, 0, session_timezone)
			   : ced_translate_expr(t, time);
}

static const char *
literal_text(const Node *node)
{
	return IsA(node, Const) && !((const Const *) node)->constisnull
			   ? TextDatumGetCString(((const Const *) node)->constvalue)
			   : NULL;
}

/*
 * What an abbreviation means depends on timezone_abbreviations, and from PostgreSQL 18
 * on the session's zone.  A cached plan outlasts a change of those, after which it may
 * be one like MSK, whose meaning has changed over time and which is not quite any zone.
 */
static bool
may_be_abbreviation(const char *name)
{
	size_t letters = 0;

	while (isalpha((unsigned char) name[letters]))
		letters++;
	return name[letters] == '\0' && letters <= TOKMAXLEN && pg_strcasecmp(name, "UTC") != 0 &&
		   pg_strcasecmp(name, "GMT") != 0;
}

static int
translate_at_time_zone(CedTranslator *t, List *args)
{
	const char *name = literal_text(linitial(args));
	pg_tz *zone = name != NULL && !may_be_abbreviation(name) ? ced_find_zone(name) : NULL;
	long offset;

	if (zone == NULL || (!pg_get_timezone_offset(zone, &offset) &&
						 pg_strcasecmp(pg_get_timezone_name(zone), name) != 0))
		return -1;
	return add_shift(t, TIMESTAMPOID, lsecond(args), 0, zone);
}

/* Months have no fixed length, and with a time zone neither have days. */
static int
translate_addition(CedTranslator *t, Oid type, List *args, int sign)
{
	const Const *literal = lsecond(args);
	const Interval *span = IsA(literal, Const) && !literal->constisnull
							   ? DatumGetIntervalP(literal->constvalue)
							   : NULL;
	int128 microseconds =
		span != NULL ? sign * ((int128) span->day * USECS_PER_DAY + span->time) : 0;

	if (span == NULL || span->month != 0 || (type == TIMESTAMPTZOID && span->day != 0) ||
		microseconds != (int64) microseconds)
		return -1;
	return add_shift(t, type, linitial(args), (int64) microseconds, NULL);
}

static int
add_field(CedTranslator *t, Ced__Expr__Field field, Oid type, Node *time)
{
	int clock =
		field == CED__EXPR__FIELD__EPOCH ? ced_translate_expr(t, time) : translate_clock(t, time);
	int number = ced_add_expr(t, CED__EXPR__OP__FIELD, type, list_make1_int(clock));

	if (number >= 0)
		ced_translated(t, number)->field = field;
	return number;
}

static bool
find_field(const char *name, Ced__Expr__Field *field)
{
	static const int units[] = {
		[CED__EXPR__FIELD__MINUTE] = DTK_MINUTE,   [CED__EXPR__FIELD__HOUR] = DTK_HOUR,
		[CED__EXPR__FIELD__DAY_OF_WEEK] = DTK_DOW, [CED__EXPR__FIELD__ISO_DAY_OF_WEEK] = DTK_ISODOW,
		[CED__EXPR__FIELD__DAY] = DTK_DAY,		   [CED__EXPR__FIELD__DAY_OF_YEAR] = DTK_DOY,
		[CED__EXPR__FIELD__WEEK] = DTK_WEEK,	   [CED__EXPR__FIELD__MONTH] = DTK_MONTH,
		[CED__EXPR__FIELD__QUARTER] = DTK_QUARTER, [CED__EXPR__FIELD__YEAR] = DTK_YEAR,
		[CED__EXPR__FIELD__EPOCH] = DTK_EPOCH};
	char *lower = downcase_truncate_identifier(name, (int) strlen(name), false);
	int unit;
	int kind = DecodeUnits(0, lower, &unit);

	if (kind == UNKNOWN_FIELD)
		kind = DecodeSpecial(0, lower, &unit);
	for (*field = 0; (size_t) *field < lengthof(units); ++*field)
		if (units[*field] != 0 && units[*field] == unit)
			return kind == (*field == CED__EXPR__FIELD__EPOCH ? RESERV : UNITS);
	return false;
}

/* extract() gives a numeric, and date_part() a float. */
static int
translate_extract(CedTranslator *t, List *args, bool as_float)
{
	const char *name = literal_text(linitial(args));
	Ced__Expr__Field field;
	bool endless;
	int number;

	if (name == NULL || !find_field(name, &field) || (as_float && field == CED__EXPR__FIELD__YEAR))
		return -1;
	if (as_float && field == CED__EXPR__FIELD__EPOCH)
		return add_field(t, field, FLOAT8OID, lsecond(args));
	number = add_field(t, field, INT8OID, lsecond(args));
	if (as_float || number < 0)
		return ced_add_expr(t, CED__EXPR__OP__CAST, FLOAT8OID, list_make1_int(number));
	endless = field >= CED__EXPR__FIELD__YEAR;
	*ced_digits(t, number) = (CedDigits){.scale = field == CED__EXPR__FIELD__EPOCH ? 6 : 0,
										 .precision = endless ? CED_DECIMAL_DIGITS + 1 : 3,
										 .infinite = endless};
	return number;
}

int
ced_translate_time_function(CedTranslator *t, Oid function, List *args)
{
	switch (function)
	{
		case F_TIMEZONE_TEXT_TIMESTAMPTZ:
			return translate_at_time_zone(t, args);
		case F_TIMESTAMP_TIMESTAMPTZ:
			return translate_clock(t, linitial(args));
		case F_DATE_TIMESTAMP:
		case F_DATE_TIMESTAMPTZ:
			return add_field(t, CED__EXPR__FIELD__DATE, DATEOID, linitial(args));
		case F_TIME_TIMESTAMP:
		case F_TIME_TIMESTAMPTZ:
			return add_field(t, CED__EXPR__FIELD__TIME_OF_DAY, INT8OID, linitial(args));
		case F_EXTRACT_TEXT_TIMESTAMP:
		case F_EXTRACT_TEXT_TIMESTAMPTZ:
			return translate_extract(t, args, false);
		case F_DATE_PART_TEXT_TIMESTAMP:
		case F_DATE_PART_TEXT_TIMESTAMPTZ:
			return translate_extract(t, args, true);
		case F_TIMESTAMP_PL_INTERVAL:
		case F_TIMESTAMP_MI_INTERVAL:
			return translate_addition(t, TIMESTAMPOID, args,
									  function == F_TIMESTAMP_PL_INTERVAL ? 1 : -1);
		case F_TIMESTAMPTZ_PL_INTERVAL:
		case F_TIMESTAMPTZ_MI_INTERVAL:
			return translate_addition(t, TIMESTAMPTZOID, args,
									  function == F_TIMESTAMPTZ_PL_INTERVAL ? 1 : -1);
		default:
			return -1;
	}
}
