#include "tests/support/snippets.h"

namespace lockstep {
namespace {

/// Makes `s` a batch of well-conditioned positive-definite matrices, then returns `results`.
Snippet on_definite(const std::string& results) {
  return {"s = a @ a.mT + 3 * torch.eye(a.size(1), dtype=7)\nreturn " + results, {"f64[2,n=3,4]", "f64[n,2]"}};
}

TEST(SolverMappings, MatchTorch) {
  expect_matches_torch({
      on_definite("torch.linalg_inv(s), torch.linalg_det(-s), torch.linalg_slogdet(-s), torch.logdet(s)"),
      on_definite("torch.linalg_solve(s, b[None]), torch.linalg_solve(s, b.mT[None], left=False)"),
      on_definite("torch.linalg_cholesky(s, upper=True), torch.cholesky_solve(b, torch.linalg_cholesky(s))"),
      on_definite("torch.linalg_solve_triangular(s, b, upper=True, unitriangular=True)"),
      on_definite("torch.linalg_matrix_power(s, -3), torch.linalg_matrix_exp(s / 4), torch.linalg_eigvalsh(s)"),
      {"torch.linalg_lu(a), torch.linalg_lu_factor(a)", {"f64[2,n=4,m=3]"}},
      {"torch.linalg_inv_ex(a * torch.tensor([1., 0., 1.]))[1]", {"f32[3,3]"}},
  });
}

TEST(DecompositionMappings, MatchTorch) {
  expect_matches_torch({
      {"torch.linalg_qr(a), torch.linalg_svdvals(a), torch.linalg_pinv(a)", {"f64[2,n=4,m=3]"}},
      {"u, s, v = torch.linalg_svd(a, False)\nreturn (u * s) @ v", {"f64[n=4,m=3]"}},
      {"torch.linalg_matrix_rank(a @ a.mT), torch.linalg_lstsq(a, a + 1)[0]", {"f64[n=5,2]"}},
      {"torch.linalg_pinv(a, rtol=1.0) + 1, torch.linalg_pinv(a.double(), hermitian=True)", {"f32[4,3,3]"}},
      {"torch.linalg_householder_product(a, b)", {"f64[4,3]", "f64[2]"}},
      {"torch.linalg_matrix_norm(a, 'nuc'), torch.linalg_norm(a, -1, [2, 0], True), torch.linalg_cond(a)",
       {"f64[2,n=3,4]"}},
  });
}

TEST(ProductMappings, EinsumMatchesTorch) {
  expect_matches_torch({
      {"torch.einsum('bhqd,bhkd->bhqk', [a, b])", {"f32[n=2,3,q=4,5]", "f32[n,1,k=6,5]"}},
      {"torch.einsum('...ii,j', [a, b]), torch.einsum('i...->...', [a])", {"f32[n=2,3,3]", "f32[4]"}},
      {"torch.einsum('ab,bc,ca', [a, b, a @ b @ b.T @ a.T @ a])", {"f64[3,3]", "f64[3,3]"}},
      {"torch.tensordot(a, b, [2, 0], [0, 1]), torch.kron(a, b)", {"f32[n=2,3,4]", "f32[4,n]"}},
      {"torch.linalg_cross(a, b[None]), torch.trace(a), torch.vander(b, 4)", {"f32[n=2,3]", "f32[3]"}},
  });
}

TEST(DistanceMappings, MatchTorch) {
  expect_matches_torch({
      {"torch.cdist(a, b, 1.5), torch.cdist(a, b, 2.0, 1), torch.pdist(b, 3.0)", {"f64[2,n=3,4]", "f64[5,4]"}},
      {"torch.cosine_similarity(a, b, 0)", {"f16[1,3]", "f32[]"}},
      {"torch.dist(a, b, 1), torch.pairwise_distance(a, b), torch.cosine_similarity(a, b * 1e-9)",
       {"f64[n=3,4]", "f64[4]"}},
  });
}

TEST(FourierMappings, MatchTorch) {
  expect_matches_torch({
      {"torch.fft_fft(a, 7, 0, 'ortho'), torch.fft_rfft2(a), torch.fft_ihfftn(a)", {"f64[n=3,m=6]"}},
      {"torch.fft_irfft(torch.complex(a, a + 1), 9), torch.fft_hfft2(torch.complex(a, -a))", {"f64[n=3,4]"}},
      {"torch.fft_ifftshift(a), torch.fft_fftfreq(a.size(1), 0.5)", {"f32[n=3,m=6]"}},
      {"z = torch.stft(a, 8, 3, 6, b, False, None, True)\nreturn z, torch.istft(z, 8, 3, 6, b)",
       {"f64[n=2,40]", "f64[6]:0.5..1"}},
  });
}

}  // namespace
}  // namespace lockstep
