/*
 * pages.h
 *		Reads a segment from the stored bytes that the cloud has passed through.
 */
#ifndef CED_PAGES_H
#define CED_PAGES_H

#include "collab/host.h"

/*
 * Lives in the current context.  Bytes that the cloud did not send are read on
 * the edge.  The segment's checksums vouch for them all, wherever they are from.
 */
extern CedSource *ced_pages_source(CedHost *host, const CedPart *part,
								   const Ced__StretchResult *result);

#endif
