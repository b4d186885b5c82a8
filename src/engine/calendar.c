/*
 * calendar.c
 *		Time zones, windows and the fields of a date, as values.
 *
 * Each of these rises with the time over long stretches, so the statistics of
 * the time bound them, and conditions on them skip data as a range does.
 */
#include "postgres.h"

#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/timestamp.h"

#include "engine/operation.h"

static int64
checked_time(int128 time)
{
	if (IS_VALID_TIMESTAMP(time))
		return (int64) time;
	ced_fail(CED_TIME_RANGE);
	return 0;
}

static bool
are_ordinary_times(int128 min, int128 max)
{
	return min >= MIN_TIMESTAMP + CED_MAX_CLOCK_CHANGE &&
		   max < END_TIMESTAMP - CED_MAX_CLOCK_CHANGE && min <= max;
}

/* The window's stretch and label serve to remember the zone's offset. */
static inline int64
offset_at(CedWindow *window, int64 time)
{
	if (window->zone == NULL)
		return 0;
	if (time < window->first || time > window->last)
	{
		window->label = ced_zone_offset(window->zone, checked_time(time), &window->last);
		window->first = time;
		window->last--;
	}
	return window->label;
}

static bool
clocks_change_within(const pg_tz *zone, CedBounds times)
{
	int64 until = DT_NOEND;

	if (zone != NULL)
		ced_zone_offset(zone, times.min, &until);
	return until <= times.max;
}

static bool
is_about_one_time(const Ced__Expr *node, Oid type)
{
	return node->n_args == 1 && ced_type_kind(type) == CED_INTEGER;
}

static bool
shift_accepts(const Ced__Expr *node, Oid a, Oid b)
{
	return is_about_one_time(node, a) && ced_type_kind(node->type) == CED_INTEGER &&
		   node->constant != NULL;
}

static bool
shift_bound(CedComputed *computed, CedKind kind, int64 b, CedBounds *bounds)
{
	int128 shift = computed->node->constant->number;
	int64 slack;

	if (!are_ordinary_times(bounds->min, bounds->max) ||
		!are_ordinary_times(bounds->min + shift, bounds->max + shift))
		return false;
	slack = clocks_change_within(computed->window.zone, *bounds) ? CED_MAX_CLOCK_CHANGE : 0;
	shift += offset_at(&computed->window, bounds->min);
	*bounds =
		(CedBounds){(int64) (bounds->min + shift - slack), (int64) (bounds->max + shift + slack)};
	return true;
}

/* A narrow page over which the clocks run evenly only needs another base. */
static bool
shift_base(CedComputed *computed, const CedVector *times)
{
	CedVector *result = computed->result;
	CedBounds before = {
		times->base, ced_offset_integer(times, ced_kernels->largest(times->offsets, times->nrows))};
	CedBounds after = before;

	if (!shift_bound(computed, CED_INTEGER, 0, &after) ||
		after.max - after.min != before.max - before.min)
		return false;
	memcpy(ced_computed_narrow(result, after.min), times->offsets, times->nrows * sizeof(uint32));
	result->scale = times->scale;
	return true;
}

static void
shift_apply(CedComputed *computed, CedVector *a, CedVector *b)
{
	int128 shift = computed->node->constant->number;
	const int64 *times;

	if (a->narrow && shift_base(computed, a))
		return;
	times = ced_vector_keys(a);
	ced_foreach_row(row, &computed->result->valid)
		computed->result->keys[row] =
			TIMESTAMP_NOT_FINITE(times[row])
				? times[row]
				: checked_time(times[row] + shift + offset_at(&computed->window, times[row]));
}

const CedOperation ced_shift_operation = {shift_accepts, shift_apply, shift_bound};

static bool
window_accepts(const Ced__Expr *node, Oid a, Oid b)
{
	return is_about_one_time(node, a) && ced_type_kind(node->type) == CED_INTEGER &&
		   node->window != NULL;
}

static void
window_apply(CedComputed *computed, CedVector *a, CedVector *b)
{
	const int64 *times = ced_vector_keys(a);
	bool is_timestamp = a->type == TIMESTAMPOID || a->type == TIMESTAMPTZOID;

	ced_foreach_row(row, &computed->result->valid)
	{
		int64 label = ced_window_label(&computed->window, times[row]);

		computed->result->keys[row] = is_timestamp ? ced_window_start(label) : label;
	}
}

static bool
window_bound(CedComputed *computed, CedKind kind, int64 b, CedBounds *bounds)
{
	CedWindow *window = &computed->window;

	if (!are_ordinary_times(bounds->min, bounds->max) || ced_window_may_fail(window, bounds->min) ||
		ced_window_may_fail(window, bounds->max))
		return false;
	if (clocks_change_within(window->zone, *bounds))
		*bounds = (CedBounds){ced_window_lowest_label(window, bounds->min),
							  bounds->max + CED_MAX_CLOCK_CHANGE};
	else
	{
		bounds->min = ced_window_label(window, bounds->min);
		bounds->max = ced_window_label(window, bounds->max);
	}
	return IS_VALID_TIMESTAMP(bounds->min);
}

const CedOperation ced_window_operation = {window_accepts, window_apply, window_bound};

/* A field's value, and a number for the period over which the field only rises */
typedef struct Reading
{
	int64 value;
	int64 period;
} Reading;

static inline int64
day_of(int64 time)
{
	return time / USECS_PER_DAY - (time % USECS_PER_DAY < 0);
}

static Reading
read_date(Ced__Expr__Field field, int date)
{
	int julian = date + POSTGRES_EPOCH_JDATE;
	int from_monday = julian % 7;
	int year;
	int month;
	int day;

	j2date(julian, &year, &month, &day);
	switch (field)
	{
		case CED__EXPR__FIELD__DAY_OF_WEEK:
			return (Reading){(from_monday + 1) % 7, (julian + 1) / 7};
		case CED__EXPR__FIELD__ISO_DAY_OF_WEEK:
			return (Reading){from_monday + 1, julian / 7};
		case CED__EXPR__FIELD__DAY:
			return (Reading){day, julian - day};
		case CED__EXPR__FIELD__DAY_OF_YEAR:
			return (Reading){julian - date2j(year, 1, 1) + 1, year};
		case CED__EXPR__FIELD__WEEK:
			return (Reading){date2isoweek(year, month, day), julian / 7};
		case CED__EXPR__FIELD__MONTH:
			return (Reading){month, year};
		case CED__EXPR__FIELD__QUARTER:
			return (Reading){(month - 1) / 3 + 1, year};
		case CED__EXPR__FIELD__YEAR:
			return (Reading){year > 0 ? year : year - 1, 0}; /* there is no year 0 */
		default:
			return (Reading){date, 0};
	}
}

static inline Reading
read_field(const Ced__Expr *node, int64 time)
{
	int64 day = day_of(time);
	int64 clock = time - day * USECS_PER_DAY;
	int128 since_1970 = (int128) time - CED_UNIX_EPOCH;

	switch (node->field)
	{
		case CED__EXPR__FIELD__TIME_OF_DAY:
			return (Reading){clock, day};
		case CED__EXPR__FIELD__MINUTE:
			return (Reading){clock % USECS_PER_HOUR / USECS_PER_MINUTE,
							 time - clock % USECS_PER_HOUR};
		case CED__EXPR__FIELD__HOUR:
			return (Reading){clock / USECS_PER_HOUR, day};
		case CED__EXPR__FIELD__EPOCH:
			if (node->type != FLOAT8OID)
				return (Reading){(int64) Min(since_1970, PG_INT64_MAX), 0};
			return (Reading){ced_float_key((since_1970 < PG_INT64_MAX
												? (double) (int64) since_1970
												: (double) time - (double) CED_UNIX_EPOCH) /
										   USECS_PER_SEC),
							 0};
		default:
			return read_date(node->field, (int) day);
	}
}

static bool
field_accepts(const Ced__Expr *node, Oid a, Oid b)
{
	return is_about_one_time(node, a) && (uint32) node->field <= CED__EXPR__FIELD__EPOCH &&
		   (ced_type_kind(node->type) == CED_INTEGER ||
			(node->type == FLOAT8OID && node->field == CED__EXPR__FIELD__EPOCH));
}

/* Of an infinite time, the fields that grow without end are infinite, and the others NULL. */
static void
set_infinite(const Ced__Expr *node, CedVector *result, int row, int64 time)
{
	if (node->type == FLOAT8OID)
		result->keys[row] = ced_float_key(time > 0 ? INFINITY : -INFINITY);
	else if (node->field == CED__EXPR__FIELD__DATE)
		result->keys[row] = time > 0 ? DATEVAL_NOEND : DATEVAL_NOBEGIN;
	else if (node->field >= CED__EXPR__FIELD__YEAR)
		result->keys[row] = time;
	else
		ced_computed_set_null(result, row);
}

/* False if some row's time is too far from ours for this, even one that is not wanted. */
CED_VECTORISED static bool
quick_epochs(const int64 *restrict times, int nrows, double *restrict epochs)
{
	uint64 far = 0;

	for (int row = 0; row < nrows; row++)
	{
		far |= ((uint64) times[row] + (UINT64CONST(1) << 56)) >> 57;
		epochs[row] = (double) (int64) ((uint64) times[row] - CED_UNIX_EPOCH) / USECS_PER_SEC;
	}
	return far == 0;
}

static void
field_apply(CedComputed *computed, CedVector *a, CedVector *b)
{
	const Ced__Expr *node = computed->node;
	CedVector *result = computed->result;
	const int64 *times = ced_vector_keys(a);
	bool daily = node->field >= CED__EXPR__FIELD__DATE && node->field <= CED__EXPR__FIELD__YEAR;
	int64 day = PG_INT64_MIN; /* of "value" */
	int64 value = 0;

	if (result->kind == CED_FLOAT && quick_epochs(times, result->nrows, result->floats))
		return;
	ced_foreach_row(row, &result->valid)
	{
		if (TIMESTAMP_NOT_FINITE(times[row]))
		{
			set_infinite(node, result, row, times[row]);
			continue;
		}
		if (!daily || day_of(times[row]) != day)
			value = read_field(node, checked_time(times[row])).value;
		day = day_of(times[row]);
		result->keys[row] = value;
	}
	if (result->kind == CED_FLOAT)
		ced_foreach_row(row, &result->valid)
			result->floats[row] = ced_key_float(result->keys[row]);
}

static bool
field_bound(CedComputed *computed, CedKind kind, int64 b, CedBounds *bounds)
{
	Reading first;
	Reading last;

	if (!are_ordinary_times(bounds->min, bounds->max))
		return false;
	first = read_field(computed->node, bounds->min);
	last = read_field(computed->node, bounds->max);
	*bounds = (CedBounds){first.value, last.value};
	return first.period == last.period;
}

const CedOperation ced_field_operation = {field_accepts, field_apply, field_bound};
