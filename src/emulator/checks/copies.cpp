#include "checks/copies.h"

namespace emu {
namespace {

template <typename Numbers>
void merge(Numbers& into, const Numbers& from) {
  for (size_t i = 0; i < into.size(); ++i) into[i] = std::max(into[i], from[i]);
}

}  // namespace

void Copies::start() {
  if (!group_.dispatch.kernel.chip.features.async_copies) return;
  known_.assign(group_.waves.size(), {});
  told_.clear();
  for (std::vector<Pending>& line : lines_) line.clear();
  global_lines_.clear();
}

void Copies::finish(const Wave& wave, Ticket last) {
  if (known_.empty()) return;
  u32& known = known_[wave.index][source_of(wave, last.queue)];
  known = std::max(known, last.number);
}

void Copies::tell(const Wave& wave, i64 place, Ticket also) {
  if (lines_.empty()) return;
  Knowledge& told = told_[place];
  merge(told, known_[wave.index]);
  if (also) told[source_of(wave, also.queue)] = also.number;
}

void Copies::hear(const Wave& wave, i64 place) {
  if (const auto told = told_.find(place); told != told_.end()) merge(known_[wave.index], told->second);
}

std::vector<Copies::Pending>* Copies::line_of(const Access& access, u64 start, bool is_copy) {
  lines_.resize((group_.dispatch.lds_bytes + kLineBytes - 1) / kLineBytes);
  if (access.in_lds) return &lines_[start / kLineBytes];
  if (is_copy) return &global_lines_[start];
  const auto found = global_lines_.find(start);
  return found == global_lines_.end() ? nullptr : &found->second;
}

void Copies::check(const Access& access, const LinePart& part, Ticket ticket) {
  std::vector<Pending>* const found = line_of(access, part.start, bool(ticket));
  if (found == nullptr) return;
  std::vector<Pending>& line = *found;
  // As among races, a write to global memory that changes nothing does no harm.
  const bool may_repeat = !access.in_lds && access.kind == Access::Write && !line.empty();
  const u64 mask = may_repeat ? changed_bytes(part, pointer_to(part.start)) : part.mask;
  const bool writes = access.kind != Access::Read && access.kind != Access::AtomicRead;
  const u32 own = source_of(access.wave, ticket.queue);
  for (Pending& copy : line) {
    const u64 common = copy.mask & mask;
    if (common == 0) continue;
    // In one queue, loads keep their order and so do stores. A load and a store may overlap, even if they end in order.
    const bool follows = ticket && copy.source == own && copy.fills == writes;
    if ((writes || copy.fills) && !follows && known_[access.wave.index][copy.source] < copy.number) {
      const auto [lane, offset] = access.first_among(part, common);
      const u32 owner = copy.source / kQueues;
      const std::string missing = owner == access.wave.index
                                      ? "the wait for the `"
                                      : text("a barrier that follows wave ", owner, "'s wait for the `");
      Json details = Json().add("other_code_address", copy.instruction->address);
      const std::string place = access.name_byte(offset, details);
      throw Fault(Status::LaunchFailure, "missing-wait", lane,
                  text(place, " is ", writes ? "written" : "read", " before ", missing, copy.instruction->name,
                       "` that ", copy.fills ? "fills" : "reads", " it"),
                  std::move(details));
    }
    if (writes || (follows && !copy.fills)) copy.mask &= ~common;
  }
  std::erase_if(line, [](const Pending& copy) { return copy.mask == 0; });
  if (!ticket) return;
  if (!line.empty() && line.back().source == own && line.back().number == ticket.number) {
    line.back().mask |= part.mask;
  } else {
    line.push_back({part.mask, own, ticket.number, writes, &access.instruction});
  }
}

}  // namespace emu
