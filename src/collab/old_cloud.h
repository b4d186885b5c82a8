/*
 * old_cloud.h
 *		Lets a cloud of level 1 go on scanning the numerics that release 0.1 stored.
 */
#ifndef CED_OLD_CLOUD_H
#define CED_OLD_CLOUD_H

#include "collab/host.h"

/*
 * The spec with which such a cloud can scan a part: "spec" itself, a copy in the current
 * context that reads some columns as strings, or NULL if there is none.
 */
extern const Ced__ScanSpec *ced_old_cloud_spec(CedHost *host, const CedPart *part,
											   const Ced__ScanSpec *spec);

#endif
