/*
 * dropped.c
 *		Dropping a column rewrites no segment, so a description is all that it takes to read one.
 */
#include "postgres.h"

#include "fleet/dropped.h"
#include "store/description.h"

static Ced__ArchiveColumn *
copy_column(const Ced__ArchiveColumn *column)
{
	return memcpy(palloc(sizeof(*column)), column, sizeof(*column));
}

bool
ced_dropped_follow(const Ced__Description *before, Ced__Description *after, TimestampTz mark,
				   TimestampTz until)
{
	size_t known;

	/* Another table has other numbers, and its segments no longer say where such a column is. */
	after->n_dropped = 0;
	if (before == NULL || before->numbering == 0 || before->numbering != after->numbering ||
		before->time_attnum != after->time_attnum)
		return false;
	after->dropped = palloc((before->n_dropped + before->n_columns) * sizeof(void *));
	for (size_t i = 0; i < before->n_dropped; i++)
		if (before->dropped[i]->dropped_at > until &&
			ced_description_column(after, before->dropped[i]->attnum) == NULL)
			after->dropped[after->n_dropped++] = before->dropped[i];
	known = after->n_dropped;
	for (size_t i = 0; i < before->n_columns; i++)
		if (ced_description_column(after, before->columns[i]->attnum) == NULL)
		{
			Ced__ArchiveColumn *column = copy_column(before->columns[i]);

			column->dropped_at = mark;
			column->n_former_names = 0;
			after->dropped[after->n_dropped++] = column;
		}
	return after->n_dropped > known;
}

static Ced__ArchiveColumn *
without_name(const Ced__ArchiveColumn *column)
{
	Ced__ArchiveColumn *copy = copy_column(column);

	copy->name = psprintf("........ced.dropped.%u........", column->attnum);
	return copy;
}

static const Ced__Description *
add_columns(const Ced__Description *description, TimestampTz after, bool with_names)
{
	Ced__Description *view;

	if (description == NULL || ced_dropped_latest(description, DT_NOEND) <= Max(after, 0))
		return description;
	view = memcpy(palloc(sizeof(*view)), description, sizeof(*view));
	view->columns = memcpy(palloc((view->n_columns + view->n_dropped) * sizeof(void *)),
						   view->columns, view->n_columns * sizeof(void *));

	/* Of several with one name, the first to be dropped had it then. */
	while (view->n_dropped > 0 && view->dropped[view->n_dropped - 1]->dropped_at > after)
	{
		Ced__ArchiveColumn *column = view->dropped[--view->n_dropped];

		for (size_t i = 0; with_names && i < view->n_columns; i++)
			if (strcmp(view->columns[i]->name, column->name) == 0)
				view->columns[i] = without_name(view->columns[i]);
		view->columns[view->n_columns++] = with_names ? column : without_name(column);
	}
	return view;
}

const Ced__Description *
ced_dropped_include(const Ced__Description *description, TimestampTz after)
{
	return add_columns(description, after, false);
}

const Ced__Description *
ced_dropped_restore(const Ced__Description *description, TimestampTz after)
{
	return add_columns(description, after, true);
}

TimestampTz
ced_dropped_latest(const Ced__Description *description, TimestampTz until)
{
	TimestampTz latest = 0;

	for (size_t i = 0; description != NULL && i < description->n_dropped; i++)
		if (description->dropped[i]->dropped_at <= until)
			latest = Max(latest, description->dropped[i]->dropped_at);
	return latest;
}
