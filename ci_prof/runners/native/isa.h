#pragma once

namespace ci_prof {

// Whether `level` (sme2, sme or neon) is the highest that the runtime's libraries are shown.
bool runs_at_level(const char* level);

}  // namespace ci_prof
