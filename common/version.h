/* The release's version number. */
#pragma once

#define SANDQ_VERSION "0.1.0"
