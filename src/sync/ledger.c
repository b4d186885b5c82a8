/*
 * ledger.c
 *		One empty file for each entry, because a catalog row would be lost with
 *		its transaction, and the upload would not.
 *
 * Losing an entry only leaves dead segments to the cloud's eviction.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "miscadmin.h"
#include "utils/syscache.h"

#include "format/directory.h"
#include "format/file.h"
#include "link/link.h"
#include "server/background.h"
#include "server/catalog.h"
#include "store/table.h"
#include "sync/ledger.h"

/* Below the data directory: <database>/<server>/<owner> */
#define LEDGER "ced_fdw_links"

void
ced_ledger_note(Oid server, Oid owner)
{
	char path[MAXPGPATH];
	int fd;

	snprintf(path, sizeof(path), LEDGER "/%u/%u/%u", MyDatabaseId, server, owner);
	if (access(path, F_OK) == 0)
		return;
	ced_file_make_parents(path);
	fd = OpenTransientFile(path, O_WRONLY | O_CREAT | PG_BINARY);
	if (fd < 0)
		ced_file_error("create", path);
	CloseTransientFile(fd);
}

List *
ced_ledger_links(void)
{
	List *links = NIL;
	ListCell *cell;
	ListCell *owner;

	foreach(cell, ced_background_dropped_databases(ced_file_list_numbered(LEDGER)))
		(void) rmtree(psprintf(LEDGER "/%u", lfirst_oid(cell)), true);

	foreach(cell, ced_file_list_numbered(psprintf(LEDGER "/%u", MyDatabaseId)))
	{
		Oid server = lfirst_oid(cell);
		char *directory = psprintf(LEDGER "/%u/%u", MyDatabaseId, server);

		if (!SearchSysCacheExists1(FOREIGNSERVEROID, ObjectIdGetDatum(server)) ||
			!ced_is_our_server(server))
			(void) rmtree(directory, true);
		foreach(owner, ced_file_list_numbered(directory))
		{
			CedLink *link = ced_link_get(server, lfirst_oid(owner));

			if (link != NULL)
				links = list_append_unique_ptr(links, link);
		}
	}
	return links;
}
