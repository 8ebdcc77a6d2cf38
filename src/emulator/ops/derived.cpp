// Instructions that do what a plain vector instruction does, but twice or on scalar registers.
#include "ops/lanes.h"

namespace emu {
namespace {

// Each list names vector instructions without their `v_`.
constexpr std::string_view kPackedForms =
    "mad_i16 mad_u16 mul_lo_u16 add_i16 add_u16 sub_i16 sub_u16 lshlrev_b16 lshrrev_b16 ashrrev_i16 max_i16 min_i16 "
    "max_u16 min_u16 fma_f16 fmac_f16 add_f16 mul_f16 min_f16 max_f16 min_num_f16 max_num_f16 minimum_f16 maximum_f16 "
    "minimum3_f16 maximum3_f16 fma_f32 mul_f32 add_f32";
constexpr std::string_view kDualForms =
    "fmac_f32 fmaak_f32 fmamk_f32 mul_f32 add_f32 sub_f32 subrev_f32 mul_dx9_zero_f32 mov_b32 cndmask_b32 max_f32 "
    "min_f32 max_num_f32 min_num_f32 dot2acc_f32_f16 dot2acc_f32_bf16 add_nc_u32 lshlrev_b32 and_b32";
constexpr std::string_view kScalarForms =
    "cvt_f32_i32 cvt_f32_u32 cvt_i32_f32 cvt_u32_f32 cvt_f16_f32 cvt_f32_f16 cvt_pk_rtz_f16_f32 fmaak_f32 fmamk_f32";
// And these without their type, which is f32 or f16.
constexpr std::string_view kScalarFloatForms =
    "ceil floor trunc rndne add sub mul fmac min max min_num max_num minimum maximum cmp_lt cmp_eq cmp_le cmp_gt "
    "cmp_lg "
    "cmp_ge cmp_o cmp_u cmp_nge cmp_nlg cmp_ngt cmp_nle cmp_neq cmp_nlt";
constexpr std::string_view kScalarResultForms = "exp log rcp rsq sqrt";

}  // namespace

void define_derived_forms(Table& table) {
  const auto derive = [&](const char* prefix, std::string_view name, std::string_view suffix = "") -> Meaning& {
    return table.derive(text(prefix, name, suffix), text("v_", name, suffix));
  };
  for (const std::string_view name : split(kPackedForms)) derive("v_pk_", name).with(kPacked).run = run_parts;
  derive("v_pk_", "mov_b32").typed(Type::U32, Type::U32, Type::U32).with(kPacked | kOwnSelectors).run = run_parts;
  for (const std::string_view name : split(kDualForms)) derive("v_dual_", name).run = run_parts;
  for (const std::string_view name : split(kScalarForms)) derive("s_", name).in(Category::Scalar);
  table.derive("s_cvt_hi_f32_f16", "s_cvt_f32_f16").with(kHighResult);
  for (const char* suffix : {"_f32", "_f16"}) {
    for (const std::string_view name : split(kScalarFloatForms)) derive("s_", name, suffix).in(Category::Scalar);
    for (const std::string_view name : split(kScalarResultForms)) derive("v_s_", name, suffix).with(kScalarResult);
  }
}

}  // namespace emu
